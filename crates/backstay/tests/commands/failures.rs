//! Whether a program that failed may have acted.

use backstay::model::ResultStatus;
use backstay::tool::Command;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::script;
use crate::support::{read, results, shell};

async fn is_unknown(command: Command) -> bool {
    command.run(&json!({})).await.unwrap_err().is_unknown_outcome()
}

#[tokio::test]
async fn a_killed_program_has_an_unknown_outcome_and_is_not_run_again() {
    // After the first, a wrapper turns the signal into an exit status: 124 is `timeout`'s, and 141 a broken pipe.
    for death in ["kill -9 $$", "sh -c 'kill -9 $$'; exit $?", "exit 124", "exit 141"] {
        let folder = tempfile::tempdir().unwrap();
        let tools = vec![script(&format!("echo ran >> runs; {death}"), folder.path())];
        let both = results(tools, &[("script", json!({})), ("script", json!({}))]).await;
        assert_eq!(both[0].status, ResultStatus::Unknown, "{death}");
        assert_eq!(read(folder.path(), "runs"), "ran\n");
    }
}

#[tokio::test]
async fn the_end_of_standard_error_is_read_without_its_stack_trace() {
    let python = "Traceback:\n  File \"a.py\", line 1, in f\n    return opener.open(url, data, timeout)\n";
    let java = "\tat a.Timeout.run(Timeout.java:1)\n".repeat(500);
    for (stderr, unknown) in [
        ("no such order".to_owned(), false),
        (format!("{python}TimeoutError: timed out"), true),
        (format!("{python}URLError: [Errno 111] Connection refused"), false),
        (format!("{python}KeyError: 'id'"), false),
        (format!("java.net.SocketException: Connection reset\n{java}"), true),
        (format!("java.lang.IllegalStateException: sold out\n{java}"), false),
        (format!("the cache timed out\n{}no such order", "working\n".repeat(30)), false),
    ] {
        let command = shell(r#"printf %s "$0" >&2; exit 1"#, ".".as_ref()).args([&stderr]);
        assert_eq!(is_unknown(command).await, unknown, "{stderr:.200}");
    }
}

/// A server on loopback that gives one request `answer`. With `None` it refuses the connection.
fn bank(answer: Option<&'static str>) -> (String, Option<TcpSocket>) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    let Some(answer) = answer else { return (url, Some(socket)) };
    let listener = socket.listen(1).unwrap();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let _ = stream.read(&mut [0; 4096]).await;
        match answer {
            "nothing" => drop(stream.read(&mut [0]).await),
            _ => stream.write_all(answer.as_bytes()).await.unwrap(),
        }
    });
    (url, None)
}

#[tokio::test]
async fn curls_and_wgets_failures_are_told_apart() {
    let clients = [
        ("curl", "-fsS -m 1", false),
        ("curl", "-fs -m 1", true),
        ("wget", "-O- -t 1 -T 1", false),
        ("wget", "-qO- -t 1 -T 1", true),
    ];
    let is_installed = |program| std::process::Command::new(program).arg("--version").output().is_ok();
    for (program, options, is_quiet) in clients.into_iter().filter(|client| is_installed(client.0)) {
        for (answer, unknown) in [
            (Some("nothing"), true),
            (Some(""), true),
            (Some("HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\npai"), true),
            (Some("HTTP/1.1 502 Oops\r\ncontent-length: 0\r\n\r\n"), true),
            // A quiet client gives one status for these and for a 502.
            (Some("HTTP/1.1 503 Oops\r\ncontent-length: 0\r\n\r\n"), is_quiet),
            (Some("HTTP/1.1 404 Oops\r\ncontent-length: 0\r\n\r\n"), is_quiet),
            (None, is_quiet && program == "wget"),
        ] {
            let (url, _port) = bank(answer);
            let command = shell(&format!("{program} {options} {url}"), ".".as_ref());
            assert_eq!(is_unknown(command).await, unknown, "{program} {options}: {answer:?}");
        }
    }
}
