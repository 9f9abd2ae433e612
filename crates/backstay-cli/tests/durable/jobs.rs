//! Jobs in the manifest, their hooks, and the `jobs` commands.

use backstay::testing::{Loopback, Reply};
use serde_json::{Value, json};

use crate::serve::*;
use crate::support::{Project, agent_on, assert_contains, finish, shell_tool};

const AGENT: &str = "[agents.a]\nprovider = 'scripted'\nmodel = 'm'\nscript = [{ text = 'Done.' }]";

#[tokio::test]
async fn every_key_of_a_schedule_reaches_the_store() {
    let keys = "cron = '0 7 * * MON-FRI'\ntz = 'Europe/Paris'\nstart_at = 2999-01-01T00:00:00+01:00\n\
                end_at = '2999-06-01T00:00:00Z'\nmax_runs = 3\njitter = { min = 0, max = '1m', seed = 4 }\n\
                misfire = 'fire_now'\nmisfire_limit = 2\nmisfire_grace = '5m'\noverlap = 'queue'\noverlap_limit = 7";
    let project = Project::with_manifest(AGENT.to_owned() + &job("j", keys));
    assert_eq!(ok(&project, &["jobs", "list"]).await["jobs"][0]["state"], "new");
    assert_eq!(ok(&project, &["jobs", "history", "j"]).await, json!({"records": []}));
    assert_contains(&project.run(&["jobs", "trigger", "j"]).await.stderr, &["start `backstay serve`"]);
    assert!(!project.path(STORE).exists());

    Serve::start(&project, &[]).await.stop().await;
    let job = &ok(&project, &["jobs", "list"]).await["jobs"][0];
    let schedule = &job["schedule"];
    let set = ["start_at", "end_at", "max_runs", "misfire", "misfire_grace_secs", "overlap"].map(|key| &schedule[key]);
    assert_eq!(
        json!(set),
        json!(["2998-12-31T23:00:00Z", "2999-06-01T00:00:00Z", 3, {"fire_now": 2}, 300.0, {"queue": 7}])
    );
    assert_eq!((&schedule["jitter"]["seed"], job["next_runs"].as_array().unwrap().len()), (&json!(4), 3));
    assert_contains(&project.run(&["jobs", "list"]).await.stdout, &["active", "Europe/Paris", "2999-01-01T06:00:"]);
}

#[tokio::test]
async fn a_job_that_could_not_work_is_refused_with_its_line() {
    for (keys, problem) in [
        ("", "line 5: jobs.j: give exactly one of `cron`, `every` and `at`"),
        ("cron = '@daily'\nevery = '1h'", "give exactly one"),
        ("cron = '0 0 30 2 *'", "line 8: jobs.j.cron"),
        ("cron = '@daily'\ntz = 'Mars/Olympus'", "line 9: jobs.j.tz"),
        ("every = '1h'\ntz = 'UTC'", "line 9: jobs.j.tz: this goes only with `cron`"),
        ("at = 2027-06-01T09:00:00", "line 8: jobs.j.at: expected a time with its offset"),
        ("every = '1h'\noverlap_limit = 2", "line 9: jobs.j.overlap_limit"),
        ("every = '1h'\njitter = { min = '2m', max = '1m' }", "jitter's min is above its max"),
        ("every = '1h'\nretry = { base = '1s' }", "line 9: `max_attempts` is missing"),
        ("every = '1h'\nretry = { max_attempts = 2, retry_on = ['Timout'] }", "line 9: jobs.j.retry.retry_on"),
        ("every = '1h'\non_error = 'page me'", "line 9: jobs.j.on_error: expected the program"),
        ("every = '1h'\n[jobs.' ']", "the name \" \" is not"),
    ] {
        let project = Project::with_manifest(AGENT.to_owned() + &job("j", keys));
        assert_contains(&project.run(&["serve", "--listen", "127.0.0.1:0", "--json"]).await.refusal(), &[problem]);
        assert!(!project.path(STORE).exists());
    }
}

#[tokio::test]
async fn an_exhausted_fire_pages_once_and_every_failure_is_logged_once() {
    let model = Loopback::from_fn(|_| Reply::status(503)).await;
    let paged = "retry = { max_attempts = 3, base = 0 }\non_error = ['sh', '-c', 'cat >> $TO; echo busy >&2; exit 1']\n\
                 env = { TO = 'pages' }\n";
    let jobs = job("paged", DORMANT) + paged + &job("plain", DORMANT);
    let project = Project::with_manifest(agent_on(&model) + "max_retries = 0" + &jobs);
    let serve = Serve::start(&project, &[]).await;
    for job in ["paged", "plain"] {
        ok(&project, &["jobs", "trigger", job]).await;
        latest_is(&project, job, "failed").await;
    }
    let log = serve.stop().await;
    let errors: Vec<_> = log.lines().filter(|line| line.contains("ERROR")).collect();
    assert_eq!(errors.len(), 3, "{log}");
    let failed = ["failed after 3 attempts: ProviderServerError", "failed after 1 attempt: ProviderServerError"];
    assert_contains(&errors.concat(), &[failed[0], failed[1], "on_error failed", "busy"]);

    let pages = lines(&project, "pages");
    let page: Value = serde_json::from_str(&pages[0]).unwrap();
    assert_eq!((pages.len(), model.request_count()), (1, 4));
    assert_eq!(page, ok(&project, &["jobs", "history", "paged"]).await["records"][0]);
}

#[tokio::test]
async fn a_hooks_complaint_is_logged_without_the_agents_secrets() {
    let tool = shell_tool("t", "true") + "env = { SHOP_TOKEN = 'shop-0123456789' }";
    let hook = "on_success = ['sh', '-c', 'echo saw shop-0123456789 >&2; exit 1']";
    let project = Project::with_manifest(format!("{AGENT}\ntools = ['t']{tool}{}{hook}", job("j", DORMANT)));
    let serve = Serve::start(&project, &[]).await;
    ok(&project, &["jobs", "trigger", "j"]).await;
    latest_is(&project, "j", "succeeded").await;
    assert_contains(&serve.stop().await, &["saw [redacted]"]);
}

#[tokio::test]
async fn a_page_that_a_kill_cut_off_is_sent_again() {
    let model = Loopback::start([Reply::status(401)]).await;
    let hook = "on_error = ['sh', '-c', 'cat >> pages; while [ -e stuck ]; do sleep 0.05; done']";
    let project = Project::with_manifest(agent_on(&model) + &job("j", "at = 2020-01-01T00:00:00Z") + hook);
    project.write("stuck", "");
    let mut victim = Serve::start(&project, &["--lease", "2s"]).await;
    has_lines(&project, "pages", 1).await;
    victim.child.kill().await.unwrap();
    std::fs::remove_file(project.path("stuck")).unwrap();
    let _heir = Serve::start(&project, &[]).await;
    let pages = has_lines(&project, "pages", 2).await;
    assert_eq!(pages[0], pages[1]);
}

#[tokio::test]
async fn a_fire_that_waits_is_announced_and_goes_on_when_approved() {
    let model = calling(&["pay"]).await;
    let hook = |key| format!("{key} = ['sh', '-c', 'cat >> {key}']\n");
    let hooks = ["on_fire", "on_waiting", "on_success"].map(hook).concat();
    let tool = noting_tool("pay") + "approval = true";
    let project = Project::with_manifest(agent_on(&model) + "tools = ['pay']" + &tool + &job("j", DORMANT) + &hooks);
    let serve = Serve::start(&project, &["--json"]).await;
    assert_eq!(ok(&project, &["jobs", "pause", "j"]).await["paused"], true);
    ok(&project, &["jobs", "trigger", "j"]).await;
    let record: Value = serde_json::from_str(&has_lines(&project, "on_waiting", 1).await[0]).unwrap();
    assert_eq!([&record["pending"][0]["call"]["name"], &record["pending"][0]["reason"]], ["pay", "approval"]);
    assert_eq!(project.run(&["jobs", "trigger", "j", "--json"]).await.json(1)["record"]["status"], "skipped_overlap");
    let approved = project.run(&["runs", "approve", record["fire_id"].as_str().unwrap()]).await;
    assert_contains(&approved.stdout, &["The running `backstay serve` continues the run"]);
    has_lines(&project, "on_success", 1).await;
    assert_eq!(ok(&project, &["jobs", "resume", "j"]).await["paused"], false);

    let lines_of_log: Vec<Value> = serve.stop().await.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let events: Vec<_> =
        lines_of_log.iter().filter(|it| it["run_id"] == record["fire_id"]).map(|it| &it["event"]).collect();
    assert_eq!(events, ["fired", "waiting", "succeeded"]);
    assert_eq!((lines(&project, "on_fire").len(), lines(&project, "pay.log").len()), (1, 1));
}

#[tokio::test]
async fn only_serve_reads_the_whole_store_and_it_refuses_a_damaged_one() {
    let project = Project::with_manifest(AGENT.to_owned() + &job("j", DORMANT));
    ok(&project, &["run", "a", &"damage ".repeat(10_000)]).await;
    // The middle of the long prompt is on a page of its own, which begins with the number of the next.
    let mut bytes = std::fs::read(project.path(STORE)).unwrap();
    let is_prompt = |page: &&mut [u8]| page[4..].iter().all(|byte| b"damage ".contains(byte));
    bytes.chunks_mut(8192).find(is_prompt).unwrap()[..4].fill(0xff);
    project.write(STORE, &bytes);

    assert_eq!(ok(&project, &["runs", "list"]).await["runs"][0]["status"], "succeeded");
    let serve = project.command(&["serve", "--listen", "127.0.0.1:0", "--json"]).spawn().unwrap();
    assert_contains(finish(serve).await.json(1)["error"]["message"].as_str().unwrap(), &["corrupt"]);
    assert_eq!(std::fs::read(project.path(STORE)).unwrap(), bytes);
}

#[tokio::test]
async fn a_success_does_not_hide_a_retry_or_a_call_of_unknown_outcome() {
    let script = "script = [{ tool = 'pay', arguments = {}, faults = [503] }, { text = 'Paid.' }]";
    let agent = format!("[agents.a]\nprovider = 'scripted'\nmodel = 'm'\ntools = ['pay']\n{script}\n");
    let agent = agent + "on_unknown_outcome = 'tell_model'\n";
    let (tool, hook) = (shell_tool("pay", "kill -9 $$"), "on_success = ['sh', '-c', 'cat >> told']");
    let project = Project::with_manifest(agent + &tool + &job("j", "at = 2020-01-01T00:00:00Z") + hook);
    let serve = Serve::start(&project, &[]).await;
    let told: Value = serde_json::from_str(&has_lines(&project, "told", 1).await[0]).unwrap();
    assert_eq!([&told["status"], &told["unknown_outcomes"][0]["name"]], ["succeeded", "pay"]);
    assert_contains(
        &serve.stop().await,
        &["↻ ProviderServerError", "has a call of pay that started and gave no answer"],
    );
    let shown = project.run(&["runs", "show", told["fire_id"].as_str().unwrap()]).await;
    assert_contains(&shown.stdout, &["↻ ProviderServerError", "? pay"]);

    assert_eq!(ok(&project, &["run", "a", "Pay."]).await["unknown_outcomes"][0]["name"], "pay");
    assert_contains(&project.run(&["run", "a", "Pay.", "--quiet"]).await.stderr, &["A call of pay started"]);
}
