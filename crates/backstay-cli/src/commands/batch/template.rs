//! `--prompt`: text with a row's cells put in.

use backstay::Result;

use crate::failure::configuration;

/// A prompt in which `{name}` stands for a column. A cell is put in as it is, and is never read as a template itself.
#[derive(Debug)]
pub struct Template {
    /// The columns, in the order that they appear.
    columns: Vec<String>,
    /// The text before each column, and then that after the last.
    texts: Vec<String>,
}

impl Template {
    /// `{{` and `}}` are braces. So is one that cannot begin a name, which lets a prompt show JSON as it is.
    pub fn parse(source: &str) -> Result<Self> {
        let (mut columns, mut texts, mut text) = (Vec::new(), Vec::new(), String::new());
        // For each brace that is open, whether it was doubled.
        let mut open = Vec::new();
        let mut characters = source.chars();
        while let Some(character) = characters.next() {
            let is_doubled = characters.as_str().starts_with(character);
            match character {
                '{' if let Some((name, rest)) = name_at(characters.as_str()) => {
                    columns.push(name.to_owned());
                    texts.push(std::mem::take(&mut text));
                    characters = rest.chars();
                    continue;
                }
                '{' => {
                    open.push(is_doubled);
                    characters.by_ref().take(is_doubled.into()).for_each(drop);
                }
                '}' if open.pop().unwrap_or(true) && is_doubled => drop(characters.next()),
                _ => {}
            }
            text.push(character);
        }
        texts.push(text);
        if columns.is_empty() {
            let example = "name one in single braces, as in 'Classify: {text}'";
            return Err(configuration(format!("--prompt names no column, so every row would be the same: {example}")));
        }
        Ok(Self { columns, texts })
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// `cells` go with [`columns`](Self::columns).
    pub fn render(&self, cells: &[String]) -> String {
        let cells = cells.iter().map(String::as_str).chain([""]);
        self.texts.iter().zip(cells).flat_map(|(text, cell)| [text.as_str(), cell]).collect()
    }
}

/// The name that follows an opening brace, and the text after its closing one.
fn name_at(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_at_checked(text.find(['{', '}', '"', '\n'])?)?;
    Some((name.trim(), rest.strip_prefix('}')?)).filter(|(name, _)| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_that_name_no_column_stay() {
        for (source, expected) in [
            ("a {x} b { y z }", "a <x> b <y z>"),
            (r#"{x} as {"a": {"b": {}}}"#, r#"<x> as {"a": {"b": {}}}"#),
            (r#"{{"a": {x}}} {{y}}"#, r#"{"a": <x>} {y}"#),
            (r#"{"a": {x}} {{{x}}} } {"#, r#"{"a": <x>} {<x>} } {"#),
        ] {
            let template = Template::parse(source).unwrap();
            let cells: Vec<_> = template.columns().iter().map(|name| format!("<{name}>")).collect();
            assert_eq!(template.render(&cells), expected);
        }
        assert!(Template::parse("Classify: {{text}}").is_err());
    }
}
