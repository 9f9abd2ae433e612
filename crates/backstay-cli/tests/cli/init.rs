use crate::support::{Project, assert_contains, run};

#[tokio::test]
async fn with_no_key_it_writes_a_manifest_that_runs() {
    let project = Project::new();
    assert_contains(&project.run(&["init"]).await.stdout, &["scripted", "backstay run assistant"]);
    let ran = project.run(&["run", "assistant", "What day is it?", "--json"]).await;
    assert_eq!(ran.json(0)["steps"], 2);
    assert_contains(&ran.stderr, &["← today"]);
}

#[tokio::test]
async fn it_takes_the_provider_whose_key_is_set_and_writes_no_key() {
    let project = Project::new();
    let key = [("ANTHROPIC_API_KEY", "sk-0123456789abcdef")];
    assert_eq!(run(project.command(&["init", "--json"]).envs(key)).await.json(0)["provider"], "anthropic");
    assert!(!project.read("backstay.toml").unwrap().contains(key[0].1));
    let report = run(project.command(&["config", "--strict", "--json"]).envs(key)).await.json(0);
    assert_eq!(report["agents"][0]["provider"], "anthropic");
}

#[tokio::test]
async fn a_name_stays_text_in_the_manifest() {
    let project = Project::new();
    project.run(&["init", "--json", "--provider", "ollama", "--model", "a\"b\\c {date}"]).await.json(0);
    assert_eq!(project.run(&["config", "--json"]).await.json(0)["agents"][0]["model"], "a\"b\\c {date}");
}

#[tokio::test]
async fn it_never_overwrites() {
    let project = Project::with_manifest("# mine");
    assert_contains(&project.run(&["init", "--json"]).await.refusal(), &["exists"]);
    assert_eq!(project.read("backstay.toml").unwrap(), "# mine");
}
