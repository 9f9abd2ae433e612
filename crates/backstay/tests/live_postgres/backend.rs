//! What is particular to this backend: its schema, its values, its locks and its clock.

use std::time::Duration;

use backstay::jiff::{SignedDuration, Timestamp};
use backstay::schedule::{FireStatus, Scheduler};
use backstay::store::{RunFilter, StoredStatus};
use backstay::testing::{Reply, ScriptedModel, TestClock};
use backstay::{Agent, ErrorCode, Store, Tool};
use tokio::sync::Notify;
use tokio_postgres::{Client, NoTls};

use crate::run_suite::kit::{Calls, NEVER, call, eventually, script, tokens};
use crate::servers::{fresh_database, server};

/// A new database's URL, and a connection to it as its administrator has one.
async fn database() -> (String, Client) {
    let url = fresh_database(&server("NEWEST"), "backend").await;
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
    tokio::spawn(connection);
    (url, client)
}

fn paying(store: &Store, pay: Tool) -> Agent {
    script([call("pay"), Reply::text("paid")]).name("clerk").tool(pay).store(store.clone()).build().unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_schema_that_was_made_beforehand_needs_no_right_to_create_one() {
    let (url, admin) = database().await;
    let name = url.rsplit_once('/').unwrap().1;
    admin.batch_execute(&format!("REVOKE CREATE ON DATABASE {name} FROM backstay")).await.unwrap();
    let error = Store::open(&url).await.unwrap_err();
    assert!(error.message.contains("permission denied") && !error.retryable, "{error}");

    let prepare = format!(
        "GRANT CREATE ON DATABASE {name} TO backstay; CREATE SCHEMA backstay;
         REVOKE CREATE ON DATABASE {name} FROM backstay"
    );
    admin.batch_execute(&prepare).await.unwrap();
    Store::open(&url).await.unwrap().check_health().await.unwrap();
    let elsewhere = "SELECT FROM pg_tables WHERE tableowner = 'backstay' AND schemaname != 'backstay'";
    assert!(admin.query(elsewhere, &[]).await.unwrap().is_empty());

    admin.batch_execute("UPDATE backstay.format SET version = 99").await.unwrap();
    assert!(Store::open(&url).await.unwrap_err().message.contains("a newer backstay wrote it, in format 99"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_text_is_kept_and_runs_are_listed_and_totalled() {
    const TEXT: &str = "a\0b \\u0000 '); \"é\" 🦀";
    let store = Store::open(database().await.0).await.unwrap();
    let model = ScriptedModel::from_fn(|_| Reply::text(TEXT).usage(tokens(10, 2))).priced(1.0, 1.0);
    let agent = model.client().agent("model").name("clerk").store(store.clone()).build().unwrap();
    agent.start(TEXT).id("one").context(TEXT).await.unwrap();
    let run = store.run("one").await.unwrap().unwrap();
    assert_eq!((run.answer().unwrap().output_text.as_str(), run.context().as_str()), (TEXT, Some(TEXT)));
    assert!(store.run(TEXT).await.unwrap().is_none() && store.job(TEXT).await.unwrap_err().is_not_found());

    let job = agent.at(Timestamp::now()).name("job").invoke(TEXT).await.unwrap();
    job.wait().await;
    assert_eq!(job.history(1).await.unwrap()[0].output_text(), Some(TEXT));

    let activity = store.activity(Timestamp::UNIX_EPOCH).await.unwrap();
    assert!(activity.iter().all(|hour| hour.cost_usd.is_some() && hour.unpriced == 0), "{activity:?}");
    assert_eq!(activity.iter().map(|hour| hour.tokens).sum::<u64>(), 24);
    assert_eq!(store.count_runs(StoredStatus::Succeeded).await.unwrap(), 2);
    let mut filter = RunFilter::default();
    filter.agent = Some(TEXT.into());
    assert!(store.runs(filter).await.unwrap().is_empty());
    store.remove_job("job").await.unwrap();
    assert_eq!(store.prune_runs(Duration::ZERO).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_locked_run_waits_and_holds_up_no_other() {
    static PAID: Notify = Notify::const_new();
    let (url, admin) = database().await;
    let store = Store::builder().busy_timeout(Duration::from_secs(120)).open(url).await.unwrap();
    let payments = Calls::default();
    let counter = payments.clone();
    let pay = backstay::tool("pay").execute(move |_: backstay::model::JsonObject| {
        counter.add();
        PAID.notified()
    });
    let locked = tokio::spawn(paying(&store, pay).start("Pay.").id("locked").into_future());
    payments.reach(1).await;
    admin.batch_execute("BEGIN; SELECT FROM backstay.runs WHERE id = 'locked' FOR UPDATE").await.unwrap();
    PAID.notify_one();

    paying(&store, Calls::default().tool("pay", Duration::from_millis(100))).run("Pay.").await.unwrap();
    assert!(!locked.is_finished());
    admin.batch_execute("ROLLBACK").await.unwrap();
    assert_eq!((locked.await.unwrap().unwrap().output_text.as_str(), payments.count()), ("paid", 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_host_whose_clock_is_a_day_ahead_takes_nothing_from_a_living_owner() {
    let url = database().await.0;
    let payments = Calls::default();
    let owner = Store::open(&url).await.unwrap();
    let _running = tokio::spawn(paying(&owner, payments.tool("pay", NEVER)).start("Pay.").id("one").into_future());
    payments.reach(1).await;

    let tomorrow = TestClock::starting_at(Timestamp::now() + SignedDuration::from_hours(24));
    let ahead = Store::builder().clock(tomorrow.clock()).open(&url).await.unwrap();
    assert!(ahead.recover([paying(&ahead, payments.tool("pay", NEVER))]).await.unwrap().is_empty());
    assert!(ahead.run_summary("one").await.unwrap().unwrap().attended);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_that_is_away_is_a_retryable_error_without_the_password() {
    // It takes connections, and never answers.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://ada:hush-hush@{}/shop", silent.local_addr().unwrap());
    let error = Store::builder().busy_timeout(Duration::from_millis(300)).open(url).await.unwrap_err();
    assert_eq!((error.code, error.retryable), (ErrorCode::Storage, true));
    assert!(!format!("{error:?}").contains("hush"), "{error:?}");
}

/// The first commit that adds a row to the table outlasts the store's patience, and then succeeds.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_fire_whose_claim_or_outcome_was_committed_unheard_runs_and_is_announced_once() {
    let slow_commit_in = async |table: &str| {
        let (url, admin) = database().await;
        let builder = Store::builder().busy_timeout(Duration::from_secs(2)).lease(Duration::from_secs(600));
        let store = builder.open(url).await.unwrap();
        let trap = format!(
            "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
                 $$ BEGIN IF nextval('stalls') = 1 THEN PERFORM pg_sleep(10); END IF; RETURN NULL; END $$;
             CREATE SEQUENCE stalls;
             CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON backstay.{table} INITIALLY DEFERRED
                 FOR EACH ROW EXECUTE FUNCTION stall()"
        );
        admin.batch_execute(&trap).await.unwrap();
        let (attempts, successes) = (Calls::default(), Calls::default());
        let (attempt, success) = (attempts.clone(), successes.clone());
        let job = Scheduler::new(store).at(Timestamp::now()).name("job").on_success(move |_| success.add());
        let job = job.invoke(move |_| {
            attempt.add();
            async { Ok(()) }
        });
        let job = job.await.unwrap();
        eventually("the job has ended", || async { job.has_ended().then_some(()) }).await;
        assert_eq!(job.history(9).await.unwrap()[0].status, FireStatus::Succeeded, "{table}");
        assert_eq!(
            (attempts.count(), successes.count(), job.counters().await.unwrap().succeeded),
            (1, 1, 1),
            "{table}"
        );
    };
    tokio::join!(slow_commit_in("open_fires"), slow_commit_in("past_fires"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_backlog_of_writes_does_not_cost_the_lease() {
    let (url, admin) = database().await;
    let store = Store::builder().lease(Duration::from_secs(9)).open(url).await.unwrap();
    let slow_writes = "
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END $$;
        CREATE TRIGGER slow AFTER INSERT ON backstay.runs FOR EACH ROW EXECUTE FUNCTION slow()";
    admin.batch_execute(slow_writes).await.unwrap();
    let model = ScriptedModel::from_fn(|_| Reply::text("ok"));
    let agent = model.client().agent("model").name("clerk").store(store).build().unwrap();
    // On four connections these claims take longer than the lease, and than the busy_timeout.
    futures_util::future::try_join_all((0..220).map(|_| agent.prompt("Go."))).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_writes_behind_a_locked_table_give_up_together() {
    let (url, admin) = database().await;
    let store = Store::builder().busy_timeout(Duration::from_secs(2)).open(url).await.unwrap();
    admin.batch_execute("BEGIN; LOCK TABLE backstay.jobs").await.unwrap();
    let errors = futures_util::future::join_all((0..40).map(|_| store.pause_job("job"))).await;
    let errors: Vec<_> = errors.into_iter().map(Result::unwrap_err).collect();
    assert!(errors.iter().all(|error| error.code == ErrorCode::Storage && error.retryable), "{errors:?}");
    let ran_into_the_lock = errors.iter().filter(|error| error.message.contains("57014")).count();
    assert!(ran_into_the_lock <= 8, "{errors:?}");
}
