use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use backstay::testing::{Loopback, Reply};
use serde_json::{Value, json};

use crate::rig::{Rig, numbered};
use crate::support::{Project, agent_on, assert_contains, run, shell_tool};

#[tokio::test]
async fn lines_end_in_row_order_and_a_failed_row_is_retried_only_when_asked() {
    let is_mended = AtomicBool::new(false);
    let rig = Rig::new(numbered(4), move |prompt| match prompt {
        "1" => Some(Reply::text("slow").after(Duration::from_millis(300))),
        "3" => (!is_mended.swap(true, SeqCst)).then(|| Reply::status(400)),
        _ => None,
    });
    let rig = rig.await;
    for _ in 0..2 {
        let report = rig.batch(&[]).await.json(1);
        assert_eq!([&report["succeeded"], &report["failed"], &report["remaining"]], [3, 1, 0]);
        assert_eq!(rig.answers(), ["slow", "2", "failed", "4"]);
        assert_eq!((&rig.lines()[2]["error"]["status"], rig.server.request_count()), (&json!(400), 4));
    }
    rig.batch(&["--retry-failed"]).await.json(0);
    assert_eq!(rig.answers(), ["slow", "2", "3", "4"]);
    assert_eq!(rig.server.request_count(), 5);
}

#[tokio::test]
async fn an_answer_is_not_paid_for_again_while_either_the_output_or_the_store_has_it() {
    let rig = Rig::new(numbered(3), |_| None).await;
    rig.batch(&[]).await.json(0);
    let whole = rig.project.read("out.jsonl").unwrap();
    rig.project.write("out.jsonl", &whole.as_bytes()[..whole.len() / 2]);
    rig.batch(&[]).await.json(0);
    std::fs::remove_file(rig.project.path("out.jsonl")).unwrap();
    rig.batch(&[]).await.json(0);
    rig.batch(&["--store", "another.db"]).await.json(0);
    assert_eq!((rig.project.read("out.jsonl").unwrap(), rig.server.request_count()), (whole, 3));
}

#[tokio::test]
async fn a_change_is_named_and_runs_nothing_until_it_is_accepted() {
    let rig = Rig::new("id,text\n1,a\n2,b\n", |_| None).await;
    rig.batch(&[]).await.json(0);
    rig.project.write("schema.json", r#"{"type": "object"}"#);
    assert_contains(&rig.batch(&["--prompt", "! {text}"]).await.refusal(), &["prompt has changed", "--restart"]);
    assert_contains(&rig.batch(&["--schema", "schema.json", "--update"]).await.refusal(), &["schema has changed"]);
    assert_contains(&rig.batch(&["--model", "other"]).await.refusal(), &["model has changed: it was m on", "--update"]);
    rig.project.write("in.csv", "\u{feff}ID;Text\r\n1;a\r\n2;b\r\n");
    rig.batch(&[]).await.json(0);
    for input in ["id,text\n1,a\n2,c\n", "id,text\n7,a\n2,b\n", "id,text\n1,a\n2,c\n3,d\n"] {
        rig.project.write("in.csv", input);
        assert_contains(&rig.batch(&[]).await.refusal(), &["in.csv has changed", "--update"]);
    }
    assert_eq!((rig.answers().concat(), rig.server.request_count()), ("ab".into(), 2));

    rig.batch(&["--update"]).await.json(0);
    assert_eq!((rig.answers().concat(), rig.server.request_count()), ("acd".into(), 4));
    rig.batch(&["--restart"]).await.json(0);
    rig.batch(&[]).await.json(0);
    assert_eq!((rig.answers().concat(), rig.server.request_count()), ("acd".into(), 7));
}

#[tokio::test]
async fn no_file_but_the_batchs_own_is_written() {
    let rig = Rig::new(numbered(1), |_| None).await;
    rig.batch(&[]).await.json(0);
    std::os::unix::fs::symlink("in.csv", rig.project.path("link")).unwrap();
    rig.project.write("notes.txt", "mine");
    rig.project.write("out.jsonl", "mine");
    rig.project.write("new.batch", "mine");
    let cases = [
        ("./in.csv", "is the input"),
        ("link", "is the input"),
        ("notes.txt", "did not write"),
        ("out.jsonl", "did not write"),
        ("new", "in the way"),
        (".", "plain file"),
    ];
    for (out, expected) in cases {
        assert_contains(&rig.batch(&["--out", out, "--restart"]).await.refusal(), &[expected]);
    }
    let files = ["in.csv", "notes.txt", "out.jsonl", "new.batch"].map(|name| rig.project.read(name).unwrap());
    assert_eq!(files, [&numbered(1), "mine", "mine", "mine"]);
}

#[tokio::test]
async fn a_second_batch_on_one_output_is_refused() {
    let rig = Rig::new(numbered(1), |_| Some(Reply::hang())).await;
    let _first = rig.command_on("in.csv", &[]).spawn().unwrap();
    rig.server.received(1).await;
    std::os::unix::fs::symlink("out.jsonl", rig.project.path("link")).unwrap();
    let second = run(&mut rig.command_on("in.csv", &["--out", "link", "--store", "another.db", "--restart"])).await;
    assert_contains(&second.refusal(), &["another batch is writing it"]);
}

#[tokio::test]
async fn a_schema_gives_each_row_a_checked_object() {
    let rig = Rig::new(numbered(2), |prompt| Some(Reply::text(if prompt == "1" { r#"{"n": 1}"# } else { "{}" }))).await;
    rig.project.write("s.json", r#"{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}"#);
    rig.batch(&["--schema", "s.json"]).await.json(1);
    let lines = rig.lines();
    assert_eq!((&lines[0]["object"], &lines[1]["error"]["code"]), (&json!({"n": 1}), &json!("InvalidResponse")));
    rig.batch(&["--schema", "s.json"]).await.json(1);
    assert_eq!((rig.lines(), rig.server.request_count()), (lines, 3));
}

#[tokio::test]
async fn an_update_runs_only_the_new_rows_wherever_they_are() {
    let rig = Rig::new("text\na\nb\na\nc\n", |_| None).await;
    rig.batch(&[]).await.json(0);
    assert_eq!((rig.answers().concat(), rig.server.request_count()), ("abac".into(), 4));
    rig.project.write("in.csv", "text\nx\nc\na\na\na\n");
    rig.batch(&["--update"]).await.json(0);
    assert_eq!((rig.answers().concat(), rig.server.request_count()), ("xcaaa".into(), 6));
}

#[tokio::test]
async fn each_line_repeats_its_row_as_the_input_now_has_it() {
    let rig = Rig::new("Report\n\nid,text,,text2,text2\n007,a,,x,y\n\n8,b,z,,\n9\n", |_| None).await;
    let inputs = || rig.lines().iter().map(|line| line["input"].clone()).collect::<Value>();
    rig.batch(&[]).await.json(1);
    let all = json!([
        {"id": "007", "text": "a", "text2": "x", "column 5": "y"},
        {"id": "8", "text": "b", "column 3": "z", "text2": ""},
        null,
    ]);
    assert_eq!(inputs(), all);
    std::fs::remove_file(rig.project.path("out.jsonl")).unwrap();
    rig.batch(&[]).await.json(1);
    assert_eq!(inputs(), all);

    // The output alone has the answers now, and the rows have moved and have new ids.
    rig.project.write("in.csv", "id,text\n21,b\n22,a\n");
    rig.batch(&["--update", "--keep", "ID", "--store", "another.db"]).await.json(0);
    assert_eq!((inputs(), rig.answers().concat()), (json!([{"id": "21"}, {"id": "22"}]), "ba".into()));
    rig.batch(&["--keep", ""]).await.json(0);
    assert_eq!((inputs(), rig.server.request_count()), (json!([null, null]), 2));
    assert_contains(&rig.batch(&["--keep", "idd"]).await.refusal(), &["no column `idd`", "nearest is `id`"]);
}

#[tokio::test]
async fn a_json_row_is_repeated_to_the_digit() {
    let rig = Rig::new("{\"id\":\t123456789012345678901234, \"text\": \"a\"}\n", |_| None).await;
    let whole = r#""input":{"id": 123456789012345678901234, "text": "a"},"#;
    for (flags, expected) in [(&[][..], whole), (&["--keep", "id"], r#""input":{"id":123456789012345678901234},"#)] {
        run(&mut rig.command_on("in.csv", flags)).await.json(0);
        assert_contains(&rig.project.read("out.jsonl").unwrap(), &[expected]);
    }
}

#[tokio::test]
async fn the_summary_counts_failures_by_code_and_gives_the_flags() {
    let rig = Rig::new(numbered(4) + "t5\n", |prompt| match prompt {
        "1" => Some(Reply::status(400)),
        "2" | "3" | "4" => Some(Reply::text("x").garbled()),
        _ => None,
    });
    let ran = rig.await.batch(&["--quiet"]).await;
    assert_eq!(ran.json(1)["failures"], json!({"InvalidRequest": 2, "InvalidResponse": 3}));
    let said = [
        "5 rows failed (3 InvalidResponse, 2 InvalidRequest)",
        "4 rows that failed again, rerun with --retry-failed",
        "1 row at fault, and rerun with --update",
    ];
    assert_contains(&ran.stderr, &said);
}

#[tokio::test]
async fn a_row_keeps_its_schema_whoever_continues_it() {
    let replies = [Reply::tool_call("pay", json!({})), Reply::text("Done."), Reply::text(r#"{"n": 1}"#)];
    let server = Loopback::start(replies).await;
    let manifest = agent_on(&server) + "tools = ['pay']" + &shell_tool("pay", "true") + "approval = true";
    let rig = Rig { project: Project::with_manifest(manifest), server };
    rig.project.write("in.csv", numbered(1));
    rig.project.write("s.json", r#"{"type": "object", "required": ["n"]}"#);
    rig.batch(&["--schema", "s.json"]).await.json(75);
    let id = rig.lines()[0]["run_id"].as_str().unwrap().to_owned();
    assert_contains(&rig.project.run(&["runs", "approve", &id]).await.stdout, &["same `backstay batch` command"]);
    rig.project.run(&["runs", "resume", &id, "--json"]).await.json(0);
    rig.batch(&["--schema", "s.json"]).await.json(0);
    assert_eq!(rig.lines()[0]["object"], json!({"n": 1}));
}

#[tokio::test]
async fn a_change_of_address_is_named_and_a_change_of_key_is_none() {
    let rig = Rig::new(numbered(1), |_| None).await;
    let chosen = Loopback::start([Reply::status(401), Reply::status(401)]).await;
    for key in ["open-sesame", "other-sesame"] {
        rig.batch(&["--base-url", &format!("{}?key={key}", chosen.url())]).await.json(1);
    }
    assert!(!rig.project.read("out.jsonl.batch").unwrap().contains("sesame"));
    assert_contains(&rig.batch(&[]).await.refusal(), &["base URL has changed", &chosen.url(), "--update goes on"]);
    assert_eq!(rig.server.request_count(), 0);
    rig.batch(&["--update"]).await.json(0);
}
