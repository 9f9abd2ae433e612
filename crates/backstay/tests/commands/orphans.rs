//! What becomes of a program when its parent is killed.

use std::path::Path;

use serde_json::json;
use tokio::process::Child;

use crate::support::{ends, is_child, own_process, shell, written};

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

fn send(signal: &str, target: &str) {
    assert!(std::process::Command::new("sh").args(["-c", "kill -$0 $1", signal, target]).status().unwrap().success());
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
    let find = ["-P", &parent.id().unwrap().to_string(), "-f", "child-guard"];
    let guard = String::from_utf8(std::process::Command::new("pgrep").args(find).output().unwrap().stdout).unwrap();
    send("KILL", guard.trim());
    ends(guard.trim()).await;
    let later = start(&mut parent, folder.path(), "b").await;
    parent.kill().await.unwrap();
    for pid in [earlier, later].as_flattened() {
        ends(pid).await;
    }
}
