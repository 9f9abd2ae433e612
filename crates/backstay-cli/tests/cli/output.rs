use crate::support::{Project, assert_contains, run};

#[tokio::test]
async fn bad_flags_still_give_one_object() {
    let project = Project::new();
    for (arguments, named) in [
        (&["ask", "--modle", "m", "--json", "hi"][..], "--model"),
        (&["ask", "--json", "--timeout", "soon", "hi"], "soon"),
        (&["ask", "--json", "--timeout", "0s", "hi"], "above zero"),
        (&["ask", "--json", "hi"], "--provider"),
        (&["ask", "--json", "--provider", "opnai", "--model", "m", "hi"], "openai"),
        (&["embed", "--json"], "TEXT"),
        (&["--json", "dance"], "dance"),
        (&["--json"], "subcommand"),
    ] {
        assert_contains(&project.run(arguments).await.refusal(), &[named]);
    }
}

#[tokio::test]
async fn a_closed_pipe_ends_the_command_quietly() {
    for arguments in [&["cron", "@daily"][..], &["cron", "--json", "@daily"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = run(Project::new().command(arguments).stdout(writer)).await;
        assert_eq!((ran.status, ran.stderr.as_str()), (141, ""), "{arguments:?}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_a_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let ran = run(Project::new().command(&["cron", "@daily"]).stdout(full)).await;
    assert_eq!(ran.status, 1);
    assert_contains(&ran.stderr, &["cannot write the output", "No space left"]);
}

#[tokio::test]
async fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&Project::new().run(&["completions", shell]).await.stdout, &["embed", "stall-timeout"]);
    }
}
