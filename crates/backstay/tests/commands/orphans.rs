//! What becomes of a program when its parent is killed or frozen.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tokio::process::Child;

use crate::script;
use crate::support::{ends, exists, is_child, own_process, read, result, send, shell, written};

/// Ignores SIGTERM, has a child, and ends by itself only once its test has deleted the folder.
const STUBBORN: &str = "trap '' TERM; read given; while [ -e $0.out ]; do sleep 0.1; done & echo $! > $0.grandchild
    echo $$ > $0.child; wait";

/// In the parent: runs a stubborn program each time that the test names one on standard input.
async fn run_as_told() {
    use tokio::io::AsyncBufReadExt;
    let mut names = tokio::io::BufReader::new(tokio::io::stdin()).lines();
    while let Some(name) = names.next_line().await.unwrap() {
        // A program that has ended leaves its place with the guard to the next.
        shell("true", ".".as_ref()).run(&json!({})).await.unwrap();
        tokio::spawn(async move { shell(STUBBORN, ".".as_ref()).args([name]).run(&json!({})).await });
    }
}

/// Gives the ids of the program and its child.
async fn start(parent: &mut Child, folder: &Path, name: &str) -> [String; 2] {
    use tokio::io::AsyncWriteExt;
    std::fs::write(folder.join(format!("{name}.out")), "").unwrap();
    parent.stdin.as_mut().unwrap().write_all(format!("{name}\n").as_bytes()).await.unwrap();
    [written(folder, &format!("{name}.child")).await, written(folder, &format!("{name}.grandchild")).await]
}

#[tokio::test]
async fn the_groups_end_with_a_parent_that_is_killed_alone_or_with_its_own_group() {
    if is_child() {
        return run_as_told().await;
    }
    // The second is what a terminal does at Ctrl-C.
    for (signal, whole_group) in [("KILL", ""), ("INT", "-"), ("KILL", "-")] {
        let folder = tempfile::tempdir().unwrap();
        let mut parent = own_process().current_dir(&folder).process_group(0).spawn().unwrap();
        let pids = [start(&mut parent, folder.path(), "a").await, start(&mut parent, folder.path(), "b").await];
        send(signal, &format!("{whole_group}{}", parent.id().unwrap()));
        // A test that runs in the background ignores SIGINT, and so does its child.
        parent.kill().await.unwrap();
        for pid in pids.as_flattened() {
            ends(pid).await;
        }
    }
}

#[tokio::test]
async fn a_guard_that_was_killed_is_replaced_and_told_of_the_earlier_groups() {
    if is_child() {
        return run_as_told().await;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut parent = own_process().current_dir(&folder).spawn().unwrap();
    let earlier = start(&mut parent, folder.path(), "a").await;
    let guard = children(parent.id().unwrap(), "child-guard").remove(0);
    send("KILL", &guard);
    ends(&guard).await;
    let later = start(&mut parent, folder.path(), "b").await;
    parent.kill().await.unwrap();
    for pid in [earlier, later].as_flattened() {
        ends(pid).await;
    }
}

/// The children of `parent` whose command line has `word`.
fn children(parent: u32, word: &str) -> Vec<String> {
    let found = std::process::Command::new("pgrep").args(["-P", &parent.to_string(), "-f", word]).output().unwrap();
    String::from_utf8(found.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn a_program_whose_parent_is_killed_during_its_start_never_runs() {
    if is_child() {
        // One poll makes the child. The task that would let its program run never gets a turn.
        let command = shell("echo acted > ledger", ".".as_ref());
        let input = json!({});
        let mut starting = Box::pin(command.run(&input));
        assert!(futures_util::FutureExt::now_or_never(&mut starting).is_none());
        let own = std::process::id();
        // With the guard gone as well, only the order of the start protects the ledger.
        send("KILL", &children(own, "child-guard")[0]);
        std::fs::write("child", children(own, "ledger")[0].clone() + "\n").unwrap();
        return send("KILL", &own.to_string());
    }
    let folder = tempfile::tempdir().unwrap();
    own_process().current_dir(&folder).output().await.unwrap();
    ends(&written(folder.path(), "child").await).await;
    assert_eq!(read(folder.path(), "ledger"), "");
}

#[tokio::test]
async fn only_the_programs_past_their_time_out_end_while_their_parent_is_frozen() {
    if is_child() {
        let input = json!({});
        let [patient, hook] = ["patient", "hook"].map(|name| shell(STUBBORN, ".".as_ref()).args([name]));
        let tool = script(&STUBBORN.replace("$0", "tool"), ".".as_ref()).timeout(Duration::from_secs(6));
        let _ = tokio::join!(
            patient.run_with_timeout(&input, Duration::from_secs(3600)),
            hook.run_with_timeout(&input, Duration::from_secs(3)),
            result(vec![tool], "script", json!({})),
        );
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let names = ["patient", "hook", "tool"];
    names.iter().for_each(|name| std::fs::write(folder.path().join(format!("{name}.out")), "").unwrap());
    let parent = own_process().current_dir(&folder).spawn().unwrap();
    let mut pids = Vec::new();
    for name in names {
        pids.push(written(folder.path(), &format!("{name}.grandchild")).await);
    }
    send("STOP", &parent.id().unwrap().to_string());
    ends(&pids[1]).await;
    ends(&pids[2]).await;
    assert!(exists(&pids[0]));
    drop(parent);
    ends(&pids[0]).await;
}

#[tokio::test]
async fn with_the_guard_off_no_shell_is_started() {
    if is_child() {
        backstay::process::disable_child_guard();
        assert_eq!(shell("cat", ".".as_ref()).run(&json!(7)).await.unwrap(), "7");
        return assert_eq!(children(std::process::id(), "child-guard"), [""; 0]);
    }
    let output = own_process().output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}
