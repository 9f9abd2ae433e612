//! What every backend must do with runs. `backstay-temporal`'s live tests include this folder too, so it names only
//! `backstay` and `super`.

mod bounds;
mod decisions;
mod identity;
pub mod kit;
pub mod stage;
mod tools;

use stage::Backend;

macro_rules! cases {
    ($($module:ident::$case:ident),* $(,)?) => {
        /// Runs every case at once, each on the fresh backend that `factory` makes for its name.
        pub async fn run(factory: impl AsyncFn(&str) -> Backend) {
            let tasks = [$((stringify!($case), tokio::spawn($module::$case(factory(stringify!($case)).await)))),*];
            let mut failed = Vec::new();
            for (name, task) in tasks {
                failed.extend(task.await.is_err().then_some(name));
            }
            assert!(failed.is_empty(), "these cases failed: {failed:#?}");
        }
    };
}

cases![
    tools::results_keep_their_order_and_hooks_fire_once,
    tools::dependants_get_results_context_and_private_data,
    tools::a_dependant_waits_only_so_long,
    tools::fail_fast_cancels_the_other_calls,
    tools::a_misfit_answer_is_repaired,
    tools::a_failed_look_up_ends_the_run,
    bounds::max_steps_ends_the_run,
    bounds::a_budget_counts_sub_agents,
    bounds::the_total_bound_ends_a_hung_tool,
    bounds::a_cancelled_tool_needs_a_person_at_the_resume,
    bounds::a_model_call_and_a_wait_can_be_cancelled,
    decisions::the_first_decision_wins_and_waiting_is_free,
    decisions::a_wait_for_a_person_expires,
    decisions::an_edit_runs_and_is_on_record_with_who_made_it,
    decisions::a_timed_out_call_waits_for_a_person_and_is_not_repeated,
    decisions::a_secret_in_a_decision_is_never_stored_and_reaches_the_tool,
    decisions::an_approver_sees_filled_arguments_and_a_misfit_edit_is_refused,
    decisions::a_sub_agents_unknown_outcome_makes_the_outer_run_wait,
    decisions::a_failed_run_says_whether_it_has_acted,
    identity::retries_are_not_multiplied_and_a_failed_run_resumes,
    identity::the_same_id_is_the_same_run,
    identity::a_resume_runs_a_definitely_failed_call_again_under_the_same_key,
    identity::an_unknown_id_is_not_found,
    identity::runs_are_listed_by_agent_status_and_page,
];
