//! Several processes do the same thing to one store at once. SQLite's one write lock puts them in order. On PostgreSQL
//! only the rules' own locks do, so its live tests run these cases too.

mod jobs;
mod runs;

use backstay::Store;
use futures_util::future::try_join_all;

/// How often a case repeats its race.
const ROUNDS: usize = 12;

/// One store, opened as four processes open it: each with its own lease and connections.
type Processes = [Store; 4];

macro_rules! cases {
    ($($module:ident::$case:ident,)*) => {
        /// Runs the cases in turn. `location` gives each the path or URL of a store that does not exist yet.
        pub async fn run(location: impl AsyncFn(&str) -> String) {
            let mut failed = Vec::new();
            $(
                let processes = open(&location(stringify!($case)).await).await;
                failed.extend(tokio::spawn($module::$case(processes)).await.is_err().then_some(stringify!($case)));
            )*
            assert!(failed.is_empty(), "these cases failed: {failed:#?}");
        }
    };
}

cases! {
    runs::of_four_claims_one_does_the_work,
    runs::of_four_decisions_on_one_call_one_wins,
    runs::decisions_on_four_calls_are_all_kept,
    runs::turns_of_a_conversation_see_all_before_them,
    runs::a_resume_finds_its_run_whole_or_pruned,
    runs::a_cancel_and_a_finish_agree_on_who_won,
    runs::a_cancel_and_a_decision_leave_the_run_cancelled,
    jobs::four_schedulers_run_each_slot_and_trigger_once,
    jobs::of_four_triggers_the_overlap_policy_admits_one,
    jobs::pruning_and_a_jobs_own_retention_do_not_clash,
}

/// All four create the store at once, which is the first race of every case.
async fn open(location: &str) -> Processes {
    try_join_all([location; 4].map(Store::open)).await.unwrap().try_into().unwrap()
}
