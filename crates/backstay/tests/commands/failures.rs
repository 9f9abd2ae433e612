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
async fn standard_error_is_read_without_the_source_that_it_quotes() {
    let python = "Traceback:\n  File \"a.py\", line 1, in f\n    return opener.open(url, data, timeout)\n";
    let java = "\tat a.Timeout.run(Timeout.java:1)\n".repeat(500);
    for (stderr, unknown) in [
        ("no such order".to_owned(), false),
        (format!("{python}TimeoutError: timed out"), true),
        (format!("{python}URLError: [Errno 111] Connection refused"), false),
        (format!("{python}KeyError: 'id'"), false),
        (format!("java.net.SocketException: Connection reset\n{java}"), true),
        (format!("java.lang.IllegalStateException: sold out\n{java}"), false),
        (format!("HTTP 502\n{}", "<p>sorry</p>\n".repeat(30)), true),
        (format!("{python}CalledProcessError: Command 'curl' returned non-zero exit status 28."), true),
        (format!("{python}json.decoder.JSONDecodeError: Expecting value"), true),
        ("usage: pay [-h]\n           [--timeout TIMEOUT] id\npay: error: id is required".to_owned(), false),
        ("a.js:1\nconst timeout = f(timeout); throw e\n    ^\n\nError: no such order".to_owned(), false),
    ] {
        let command = shell(r#"printf %s "$0" >&2; exit 1"#, ".".as_ref()).args([&stderr]);
        assert_eq!(is_unknown(command).await, unknown, "{stderr:.200}");
    }
}

#[tokio::test]
async fn a_scripts_log_does_not_hide_how_its_last_request_ended() {
    let not_found = "echo 'curl: (22) The requested URL returned error: 404' >&2";
    for (script, unknown) in [
        ("echo refunding >&2; exit 22".to_owned(), true),
        (format!("{not_found}; exit 22"), false),
        (format!("{not_found}; exit 28"), true),
        (format!("{not_found}; echo paying >&2; exit 22"), true),
        (
            "echo 'curl: (28) Failed to connect to bank port 1 after 9 ms: Timeout was reached' >&2; exit 28".into(),
            false,
        ),
        ("echo warning >&2; echo 'Operation timed out'; exit 1".into(), true),
        ("exit 4".into(), true),
        ("echo no such order >&2; exit 4".into(), false),
        ("echo refunding >&2; exit 4 # from wget -q".into(), true),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("refund"), &script).unwrap();
        assert_eq!(
            is_unknown(Command::new("sh").args(["refund"]).current_dir(folder.path())).await,
            unknown,
            "{script}"
        );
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
