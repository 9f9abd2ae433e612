use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::served::{MANIFEST, Served, read_all};
use crate::support::{PATIENCE, Project, assert_contains};

const TOKEN_FILE: &str = ".backstay/store.db.token";

#[tokio::test]
async fn everything_but_health_needs_the_token() {
    let project = Project::with_manifest(MANIFEST);
    let served = Served::start(&project, &[]).await;
    let assets = served.get("/api/session").await["assets"].as_str().unwrap().to_owned();
    let pass = format!("Bearer {}", assets.split('/').nth(1).unwrap());
    let almost =
        [format!("Bearer {}0", served.token), format!("Basic {}", served.token), pass, "Bearer".into(), String::new()];
    let requests =
        ["GET /", "GET /metrics", "GET /api/runs", "GET /api/jobs/daily/events", "POST /api/jobs/daily/pause"];
    for request in requests.into_iter().chain(["GET /assets/x/app.js", "GET /none"]) {
        for credentials in &almost {
            let reply = served.send(request, &[("authorization", credentials)], "").await;
            assert!(reply.status == 401 && reply.head.contains("www-authenticate: bearer"), "{request}: {reply:?}");
            assert!(!reply.body.contains(&assets) && !reply.body.contains(&served.token));
        }
    }
    assert_eq!(served.get("/api/jobs/daily").await["paused"], false);
    for request in ["GET /healthz".into(), format!("GET /{assets}app.js")] {
        assert_eq!(served.send(&request, &[("authorization", "")], "").await.status, 200);
    }
    assert!(served.send("GET /metrics", &[], "").await.body.contains("\nbackstay_store_up 1\n"));
    let page = served.send("GET /", &[], "").await;
    assert_contains(
        &page.head,
        &["200 ok", "default-src 'none'", "frame-ancestors 'none'", "trusted-types", "nosniff"],
    );
    assert!(!page.head.contains("unsafe"));
}

#[tokio::test]
async fn the_token_is_private_and_lasts_and_a_poor_one_is_refused() {
    let project = Project::with_manifest(MANIFEST);
    let first = Served::start(&project, &[]).await;
    assert_eq!(project.path(TOKEN_FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!((first.token.len(), &Served::start(&project, &[]).await.token), (64, &first.token));

    project.write(TOKEN_FILE, format!("\u{feff}{}\r\n", first.token));
    let mut edited = Served::start(&project, &[]).await;
    edited.token.clone_from(&first.token);
    edited.get("/api/status").await;

    let serve = ["serve", "--json", "--listen", "127.0.0.1:0"];
    project.write(TOKEN_FILE, "\n");
    assert_contains(&project.run(&serve).await.refusal(), &["store.db.token", "24 or more"]);
    project.write(TOKEN_FILE, &first.token);
    std::fs::set_permissions(project.path(TOKEN_FILE), Permissions::from_mode(0o644)).unwrap();
    assert_contains(&project.run(&serve).await.refusal(), &["every user"]);
}

#[tokio::test]
async fn other_host_names_and_origins_are_refused() {
    let project = Project::with_manifest(MANIFEST);
    let served = Served::start(&project, &["--allow-host", "Ops.Example"]).await;
    let own = format!("http://{}", served.address);
    for (name, value, status) in [
        ("host", "localhost:9000", 200),
        ("host", "[::1]:9000", 200),
        ("host", "OPS.example:443", 200),
        ("host", "other.example", 403),
        ("host", "localhost.other.example", 403),
        ("host", "", 403),
        ("origin", &own, 200),
        ("origin", "https://ops.example", 200),
        ("origin", "https://other.example", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
    ] {
        let reply = served.send("GET /api/status", &[(name, value)], "").await;
        assert_eq!(reply.status, status, "{name}: {value}");
        assert!(!reply.head.contains("access-control"));
    }
}

#[tokio::test]
async fn a_large_request_is_refused_at_once_and_a_slow_one_is_dropped() {
    let project = Project::with_manifest(MANIFEST);
    let served = Served::start(&project, &[]).await;
    let mut slow = TcpStream::connect(&served.address).await.unwrap();
    slow.write_all(b"GET /healthz HTTP/1.1\r\nhost: local").await.unwrap();

    assert_eq!(served.send("POST /api/runs", &[("content-length", "9000000")], "").await.status, 413);
    let long = serde_json::json!({ "agent": "hello", "prompt": "x".repeat(3 << 20) });
    served.call("POST /api/runs", long, 202).await;
    assert!(!read_all(slow).await.contains("200"));
}

#[tokio::test]
async fn an_open_stream_does_not_hold_up_a_stop() {
    let project = Project::with_manifest(MANIFEST);
    let mut served = Served::start(&project, &[]).await;
    let mut stream = served.open("GET /api/jobs/daily/events", &[], "").await;
    stream.read_u8().await.unwrap();
    kill_process(Pid::from_raw(served.process.id().unwrap().cast_signed()).unwrap(), Signal::TERM).unwrap();
    assert_contains(&read_all(stream).await, &["200 OK"]);
    assert!(tokio::time::timeout(PATIENCE, served.process.wait()).await.unwrap().unwrap().success());
}
