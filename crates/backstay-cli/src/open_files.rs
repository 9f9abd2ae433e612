//! The limit on open files, which each model call and each running tool counts against.

/// Raises it as far as the system allows. Shells and systemd begin with 1,024, and macOS with 256.
pub fn raise_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        // Tools inherit it, and some close every possible descriptor. macOS may refuse more than the second.
        const WANTED: [u64; 2] = [1 << 17, 10_240];
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let allowed = WANTED.into_iter().map(|wanted| wanted.min(maximum.unwrap_or(u64::MAX)));
        let mut higher = allowed.filter(|&limit| current.is_some_and(|current| current < limit));
        let _ = higher.any(|limit| setrlimit(Resource::Nofile, Rlimit { current: Some(limit), maximum }).is_ok());
    }
}

/// `None` if there is none.
pub fn limit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    None
}
