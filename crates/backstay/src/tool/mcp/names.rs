//! MCP allows names, such as `files.read`, that providers reject.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_64;

const LONGEST: usize = 64;
const SUFFIX: usize = "_01234567".len();

/// A name for each of `names` that every provider takes. A name that they take already is kept. The result does not depend on
/// the order of the list, so a stored run finds its tools again.
pub(super) fn portable(prefix: &str, names: &[&str]) -> Vec<String> {
    let wanted: Vec<String> = names.iter().map(|name| format!("{prefix}{name}")).collect();
    let mut claims: HashMap<String, usize> = HashMap::new();
    for name in wanted.iter().collect::<HashSet<_>>() {
        *claims.entry(respelt(name)).or_default() += 1;
    }
    let portable_name = |name: &String| {
        let mut plain = respelt(name);
        let is_contested = plain != *name && claims.get(&plain) != Some(&1);
        if is_contested || plain.len() > LONGEST {
            plain.truncate(LONGEST - SUFFIX);
            plain.push_str(&format!("_{:08x}", xxh3_64(name.as_bytes()) >> 32));
        }
        plain
    };
    wanted.iter().map(portable_name).collect()
}

fn respelt(name: &str) -> String {
    let lead = name.starts_with(|c: char| c.is_ascii_digit() || c == '-').then_some('_');
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    lead.into_iter().chain(rest).collect()
}
