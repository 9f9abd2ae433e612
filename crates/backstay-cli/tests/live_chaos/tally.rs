use std::collections::BTreeMap;
use std::sync::Mutex;

/// Counts the faults, and the work that went through them.
#[derive(Default)]
pub struct Tally(Mutex<BTreeMap<&'static str, usize>>);

impl Tally {
    pub fn add(&self, name: &'static str, count: usize) {
        *self.0.lock().unwrap().entry(name).or_default() += count;
    }

    pub fn get(&self, name: &str) -> usize {
        self.0.lock().unwrap().get(name).copied().unwrap_or_default()
    }
}

/// It is printed after a failure too.
impl Drop for Tally {
    fn drop(&mut self) {
        self.0.lock().unwrap().iter().for_each(|(name, count)| println!("{count:8} {name}"));
    }
}
