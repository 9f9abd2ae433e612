//! The running scheduler: the jobs that are registered in this process, their timer, and a worker for each fire.

mod agenda;
mod local_job;
mod register;
mod shared;
mod stop;
mod timer;
mod worker;

pub(super) use local_job::LocalJob;
pub(super) use register::NewJob;
pub(super) use shared::Engine;
pub(super) use stop::StopMode;
