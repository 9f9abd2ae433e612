use std::io;
use std::time::Duration;

use backstay::model::BoundSource;
use backstay::schedule::FireStatus::{Failed, Succeeded};
use backstay::{Backoff, Error, ErrorCode, Retry};

use crate::support::{Rig, Seen, at, failure, outline, pass, records, secs};

fn retry(attempts: u32, base: u64) -> Retry {
    Retry::builder().max_attempts(attempts).base(secs(base)).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_three_formulas_and_the_cap_space_the_attempts() {
    for (backoff, waits) in [
        (Backoff::Constant, [2, 2, 2, 2, 2]),
        (Backoff::Linear, [2, 4, 6, 8, 10]),
        (Backoff::Exponential, [2, 6, 18, 20, 20]),
    ] {
        let rig = Rig::new();
        let retry = Retry::builder().max_attempts(6).backoff(backoff).base(secs(2)).factor(3.0).max_delay(secs(20));
        let job = rig.scheduler.at(at(1)).idempotent().retry(retry.build().unwrap());
        job.invoke(rig.failing(ErrorCode::Transport)).await.unwrap().wait().await;
        assert_eq!(rig.start_times().windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>(), waits);
    }
}

#[tokio::test(start_paused = true)]
async fn an_exhausted_fire_has_one_record_and_one_on_error_with_the_last_error() {
    let (rig, alerts, stored) = (Rig::new(), Seen::new(), Seen::new());
    let (alert, store, stored_then) = (alerts.callback(), rig.store().clone(), stored.clone());
    let job = rig.scheduler.at(at(1)).name("sync").idempotent().retry(retry(3, 5)).on_error(move |record| {
        alert(record);
        stored_then.push(tokio::runtime::Handle::current().block_on(store.job_history("sync", 9)).unwrap()[0].status);
    });
    let codes = [ErrorCode::Transport, ErrorCode::Timeout, ErrorCode::RateLimited];
    let job = job.invoke(rig.scripted(move |fire| (0, Some(failure(codes[fire.attempt as usize - 1]))))).await.unwrap();
    job.wait().await;

    assert_eq!((outline(&job).await, stored.all()), (vec![(1, Failed, 1)], vec![Failed]));
    let [alert] = &alerts.all()[..] else { panic!() };
    assert_eq!((alert.attempt, alert.error.as_ref().unwrap().code), (3, ErrorCode::RateLimited));
    assert_eq!((alert.fired_at, alert.finished_at), (Some(at(1)), Some(at(11))));
    let counters = job.counters().await.unwrap();
    assert_eq!((counters.fired, counters.failed, counters.retries), (1, 1, 2));
}

#[tokio::test(start_paused = true)]
async fn no_retry_starts_at_or_after_the_next_fire() {
    let rig = Rig::new();
    let job = rig
        .scheduler
        .every(secs(60))
        .idempotent()
        .retry(retry(10, 20))
        .invoke(rig.failing(ErrorCode::Timeout))
        .await
        .unwrap();
    pass(121).await;
    assert_eq!(rig.starts.all(), [(60, 60), (60, 80), (60, 100), (120, 120)]);
    assert_eq!(records(&job).await[0].finished_at, Some(at(100)));
}

#[tokio::test(start_paused = true)]
async fn the_next_fire_cuts_a_retry_off_and_is_not_skipped_for_it() {
    let rig = Rig::new();
    let work = rig.scripted(|fire| match (fire.scheduled_at == at(60), fire.attempt) {
        (true, 1) => (0, Some(failure(ErrorCode::Transport))),
        (true, _) => (1000, None),
        (false, _) => (0, None),
    });
    let job = rig.scheduler.every(secs(60)).idempotent().retry(retry(5, 5)).invoke(work).await.unwrap();
    pass(121).await;
    assert_eq!(outline(&job).await, [(60, Failed, 1), (120, Succeeded, 1)]);
    let cut = &records(&job).await[0];
    let bound = cut.error.as_ref().unwrap().context.bound.unwrap();
    assert_eq!((cut.finished_at, bound.source, bound.value), (Some(at(120)), BoundSource::Schedule, secs(55)));
}

#[tokio::test(start_paused = true)]
async fn a_hint_outlasts_the_back_off_and_success_clears_the_error() {
    let rig = Rig::new();
    let hinted = || Error::new(ErrorCode::RateLimited, "later").with_retry_after(secs(700)).into();
    let work = rig.scripted(move |fire| (0, (fire.attempt == 1).then(hinted)));
    let job = rig.scheduler.at(at(1)).retry(retry(2, 5)).invoke(work).await.unwrap();
    job.wait().await;
    let record = &records(&job).await[0];
    assert_eq!((rig.start_times(), record.status, record.error.is_none()), (vec![1, 701], Succeeded, true));
}

#[tokio::test(start_paused = true)]
async fn run_retries_only_what_the_policy_covers() {
    async fn attempts(
        retry: backstay::policy::RetryBuilder,
        error: fn() -> backstay::error::BoxError,
    ) -> (u32, ErrorCode) {
        let mut made = 0;
        let operation = || {
            made += 1;
            async move { Err::<(), _>(error()) }
        };
        let code = retry.max_attempts(3).build().unwrap().run(operation).await.unwrap_err().code;
        (made, code)
    }
    use ErrorCode::*;
    assert_eq!(attempts(Retry::builder(), || failure(Transport)).await, (3, Transport));
    assert_eq!(attempts(Retry::builder(), || failure(AuthFailed)).await, (1, AuthFailed));
    assert_eq!(attempts(Retry::builder().retry_on([Timeout]), || failure(Transport)).await, (1, Transport));
    assert_eq!(attempts(Retry::builder(), || io::Error::from(io::ErrorKind::TimedOut).into()).await, (3, Timeout));
    assert_eq!(attempts(Retry::builder(), || "deadlock".into()).await, (1, ToolExecutionFailed));
    let deadlocks = Retry::builder().retry_if(|error| error.message == "deadlock");
    assert_eq!(attempts(deadlocks, || "deadlock".into()).await, (3, ToolExecutionFailed));
}

#[test]
fn a_policy_that_could_not_work_is_refused() {
    let new = Retry::builder;
    let factors = [0.0, -1.0, f64::NAN, f64::INFINITY].map(|factor| new().factor(factor));
    let codes = [ErrorCode::Configuration, ErrorCode::InvalidRequest].map(|code| new().retry_on([code]));
    for builder in factors.into_iter().chain(codes).chain([new().max_attempts(0)]) {
        assert_eq!(builder.build().unwrap_err().code, ErrorCode::Configuration);
    }
    assert!(serde_json::from_str::<Retry>(r#"{"max_attempts": 0}"#).is_err());
}

#[test]
fn waits_do_not_overflow_and_a_policy_survives_serde() {
    for backoff in [Backoff::Linear, Backoff::Exponential] {
        let retry = Retry::builder().backoff(backoff).base(Duration::MAX).build().unwrap();
        assert_eq!(retry.delay_before(u32::MAX), secs(600));
    }
    let back: Retry = serde_json::from_str(&serde_json::to_string(&retry(4, 7)).unwrap()).unwrap();
    assert_eq!((back.max_attempts(), back.delay_before(2)), (4, secs(7)));
    assert!(serde_json::to_string(&Retry::builder().retry_if(|_| true).build().unwrap()).is_err());
}
