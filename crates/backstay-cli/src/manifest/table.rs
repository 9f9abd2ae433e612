//! Reads TOML tables key by key, and collects every problem with its line.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use backstay::model::JsonObject;
use backstay::policy::parse_duration;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::settings::positive_duration;

/// What is wrong with a manifest, by byte offset.
#[derive(Debug, Default)]
pub struct Problems(RefCell<Vec<(usize, String)>>);

impl Problems {
    /// Enough to work on, and few enough to read.
    const MOST: usize = 10;

    pub fn add(&self, at: usize, problem: impl Display) {
        self.0.borrow_mut().push((at, problem.to_string()));
    }

    /// One line for each problem, in the file's order, or `None` if there are none.
    pub fn describe(self, file: impl Display, text: &str) -> Option<String> {
        let mut problems = self.0.into_inner();
        problems.sort_by_key(|&(at, _)| at);
        problems.dedup();
        let line = |at: usize| 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        let shown =
            problems.iter().take(Self::MOST).map(|(at, problem)| format!("{file}, line {}: {problem}", line(*at)));
        let more = (problems.len() > Self::MOST).then(|| format!("and {} more", problems.len() - Self::MOST));
        (!problems.is_empty()).then(|| shown.chain(more).collect::<Vec<_>>().join("\n"))
    }
}

/// A table that is being read. The keys that its reader asks for are its known keys, and any other is a problem.
///
/// A bad value reads as absent, so that one pass finds every problem.
#[derive(Debug)]
pub struct Table<'a> {
    path: String,
    at: usize,
    entries: &'a DeTable<'a>,
    known: Vec<&'static str>,
    missing: Vec<&'static str>,
    problems: &'a Problems,
}

impl<'a> Table<'a> {
    /// Reads the top of a document.
    pub fn read<T>(entries: &'a DeTable<'a>, problems: &'a Problems, reader: impl FnOnce(&mut Self) -> T) -> T {
        Self { path: String::new(), at: 0, entries, known: Vec::new(), missing: Vec::new(), problems }.finish(reader)
    }

    /// The value of `key`, if it is there.
    pub fn get<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        let value = self.entry(key)?.clone();
        T::deserialize(value.into_deserializer()).map_err(|error| self.reject(key, error.message())).ok()
    }

    /// The value of `key`, or the type's default.
    pub fn or_default<T: DeserializeOwned + Default>(&mut self, key: &'static str) -> T {
        self.get(key).unwrap_or_default()
    }

    /// The value of a key that must be there.
    pub fn require<T: DeserializeOwned + Default>(&mut self, key: &'static str) -> T {
        self.insist(&[key]);
        self.or_default(key)
    }

    /// Insists on each of the keys.
    pub fn insist(&mut self, keys: &[&'static str]) {
        self.missing.extend(keys.iter().filter(|&&key| !self.entries.contains_key(key)));
    }

    /// Insists on one of two keys, and not both.
    pub fn require_either(&mut self, usual: &'static str, other: &'static str) {
        self.at_most_one(usual, other);
        if !self.has(other) {
            self.insist(&[usual]);
        }
    }

    /// Refuses two keys that exclude each other.
    pub fn at_most_one(&self, usual: &str, other: &str) {
        if self.has(usual) && self.has(other) {
            self.reject(other, format_args!("give either `{usual}` or `{other}`, not both"));
        }
    }

    /// Refuses `keys` unless `needed` is there, rather than ignoring them.
    pub fn only_with(&self, needed: &str, keys: &[&str]) {
        for key in keys.iter().filter(|key| self.has(key) && !self.has(needed)) {
            self.reject(key, format_args!("this goes only with `{needed}`"));
        }
    }

    /// A whole number above zero.
    pub fn count<T: TryFrom<u64>>(&mut self, key: &'static str) -> Option<T> {
        self.parse(key, |value: Value| match value.as_u64() {
            Some(count @ 1..) => T::try_from(count).map_err(|_| format!("{count} is too large")),
            _ => Err(format!("expected a whole number above zero, found {value}")),
        })
    }

    /// A number in a range.
    pub fn number(&mut self, key: &'static str, least: f64, most: f64) -> Option<f64> {
        self.parse(key, |value: f64| match value {
            _ if (least..=most).contains(&value) => Ok(value),
            _ if most == f64::MAX => Err(format!("expected {least} or more, found {value}")),
            _ => Err(format!("expected {least} to {most}, found {value}")),
        })
    }

    /// The value of `key`, put through `convert`.
    pub fn parse<T: DeserializeOwned, U, E: Display>(
        &mut self,
        key: &'static str,
        convert: impl FnOnce(T) -> Result<U, E>,
    ) -> Option<U> {
        convert(self.get(key)?).map_err(|error| self.reject(key, error)).ok()
    }

    /// A time above zero: a number of seconds, or text such as `90s`.
    pub fn duration(&mut self, key: &'static str) -> Option<Duration> {
        self.parse(key, |value: Value| match value {
            Value::String(text) => positive_duration(&text),
            other => positive_duration(&other.to_string()),
        })
    }

    /// A time that may be zero.
    pub fn duration_or_zero(&mut self, key: &'static str) -> Option<Duration> {
        self.parse(key, |value: Value| {
            parse_duration(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                .map_err(|error| error.message.clone())
        })
    }

    /// One of some words, in any letter case.
    pub fn choice<T: Clone>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.parse(key, |word: String| {
            let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word.replace('-', "_")));
            let names = || choices.iter().map(|(name, _)| format!("{name:?}")).collect::<Vec<_>>().join(", ");
            chosen.map(|(_, value)| value.clone()).ok_or_else(|| format!("{word:?} is not one of {}", names()))
        })
    }

    /// A table of any content, as JSON.
    pub fn object(&mut self, key: &'static str) -> Option<JsonObject> {
        let mut object = self.get::<JsonObject>(key)?;
        if let Some(DeValue::Table(source)) = self.entries.get(key).map(Spanned::get_ref) {
            source.values().zip(object.values_mut()).for_each(|(source, json)| spell_dates(source.get_ref(), json));
        }
        Some(object)
    }

    /// The table under `key`.
    pub fn table<T>(&mut self, key: &'static str, reader: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let value = self.entry(key)?;
        Some(self.child(key, value)?.finish(reader))
    }

    /// The list of tables under `key`.
    pub fn list<T>(&mut self, key: &'static str, mut reader: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let Some(value) = self.entry(key) else { return Vec::new() };
        let Some(items) = value.get_ref().as_array() else {
            self.reject(key, format_args!("expected a list of tables, found {}", value.get_ref().type_str()));
            return Vec::new();
        };
        items.iter().filter_map(|item| Some(self.child(key, item)?.finish(&mut reader))).collect()
    }

    /// The tables `[key.NAME]`, by name.
    pub fn named<T>(&mut self, key: &'static str, mut reader: impl FnMut(&mut Self) -> T) -> BTreeMap<String, T> {
        let Some(parent) = self.entry(key).and_then(|value| self.child(key, value)) else { return BTreeMap::new() };
        let tables = parent.entries.iter().map(|(name, value)| (name.get_ref(), parent.child(name.get_ref(), value)));
        tables.filter_map(|(name, table)| Some((name.to_string(), table?.finish(&mut reader)))).collect()
    }

    /// The names of the tables `[key.NAME]`, sorted, without reading them.
    pub fn names(&self, key: &str) -> Vec<String> {
        let table = self.entries.get(key).and_then(|value| value.get_ref().as_table());
        let mut names: Vec<_> =
            table.into_iter().flat_map(DeTable::keys).map(|name| name.get_ref().to_string()).collect();
        names.sort();
        names
    }

    /// Whether `key` is there.
    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// Whether `key` holds a table.
    pub fn has_table(&self, key: &str) -> bool {
        self.entries.get(key).is_some_and(|value| value.get_ref().is_table())
    }

    /// Notes a problem with the value of `key`.
    pub fn reject(&self, key: &str, problem: impl Display) {
        let at = self.entries.get(key).map_or(self.at, |value| value.span().start);
        self.problems.add(at, format_args!("{}: {problem}", self.path_of(key)));
    }

    /// Notes a problem with the table as a whole.
    pub fn reject_all(&self, problem: impl Display) {
        self.problems.add(self.at, format_args!("{}: {problem}", self.path));
    }

    fn entry(&mut self, key: &'static str) -> Option<&'a Spanned<DeValue<'a>>> {
        self.known.push(key);
        self.entries.get(key)
    }

    fn child(&self, key: &str, value: &'a Spanned<DeValue<'a>>) -> Option<Self> {
        let Some(entries) = value.get_ref().as_table() else {
            self.reject(key, format_args!("expected a table, found {}", value.get_ref().type_str()));
            return None;
        };
        let (path, at) = (self.path_of(key), value.span().start);
        Some(Self { path, at, entries, known: Vec::new(), missing: Vec::new(), problems: self.problems })
    }

    fn finish<T>(mut self, reader: impl FnOnce(&mut Self) -> T) -> T {
        let value = reader(&mut self);
        let place = if self.path.is_empty() { String::new() } else { format!(" in [{}]", self.path) };
        for key in self.entries.keys().filter(|key| !self.known.contains(&key.get_ref().as_ref())) {
            let meant = nearest(key.get_ref(), self.known.iter().copied()).unwrap_or_default();
            // A misspelt key is one mistake, not also a missing key.
            self.missing.retain(|&missing| missing != meant);
            let problem = format!("unknown key `{}`{place}; the nearest known key is `{meant}`", key.get_ref());
            self.problems.add(key.span().start, problem);
        }
        for key in self.missing {
            self.problems.add(self.at, format_args!("`{key}` is missing{place}"));
        }
        value
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }
}

/// The candidate that is most like `word`.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing takes time by the product of the lengths, and no name that was meant is this long.
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |name: &str| {
        // `total_timeout` is fewer edits from `stall_timeout`, but means `total_execution_timeout`.
        let shortens = word.split(['_', '-']).all(|part| name.split('_').any(|own| own == part));
        f64::from(shortens) + strsim::normalized_damerau_levenshtein(&word, name) + strsim::sorensen_dice(&word, name)
    };
    candidates.into_iter().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// Serde hands a TOML date over as a table with a private key. JSON has no dates, so it becomes its text.
fn spell_dates(source: &DeValue<'_>, json: &mut Value) {
    match (source, json) {
        (DeValue::Datetime(date), json) => *json = date.to_string().into(),
        (DeValue::Array(source), Value::Array(json)) => {
            source.iter().zip(json).for_each(|(source, json)| spell_dates(source.get_ref(), json));
        }
        (DeValue::Table(source), Value::Object(json)) => {
            source.values().zip(json.values_mut()).for_each(|(source, json)| spell_dates(source.get_ref(), json));
        }
        _ => {}
    }
}
