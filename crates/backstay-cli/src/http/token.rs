use std::io::{self, Write};
use std::path::Path;

use backstay::Result;
use subtle::ConstantTimeEq;

use crate::failure::configuration;

/// A token that a person chose must not be one that can be guessed.
const SHORTEST: usize = 24;

/// A secret that requests must present. It has no `Debug`, so that it cannot be logged by mistake.
pub struct Token(String);

impl Token {
    pub fn random() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| configuration(format!("cannot get random bytes: {error}")))?;
        Ok(Self(bytes.iter().map(|byte| format!("{byte:02x}")).collect()))
    }

    /// The token in this file, which is made for its owner alone if it is not there.
    pub fn kept_at(path: &Path) -> Result<Self> {
        let unusable = |problem: &dyn std::fmt::Display| {
            configuration(format!("cannot use the token in {}: {problem}", path.display()))
        };
        if !path.exists() {
            Self::random()?.save_unless_there(path).map_err(|error| unusable(&error))?;
        }
        #[cfg(unix)]
        {
            use std::os::unix::fs::PermissionsExt;
            if path.metadata().map_err(|error| unusable(&error))?.permissions().mode() & 0o007 != 0 {
                return Err(unusable(&"every user of this machine may open it; take that right away with `chmod o=`"));
            }
        }
        let text = std::fs::read_to_string(path).map_err(|error| unusable(&error))?;
        let token = text.trim_start_matches('\u{feff}').trim();
        // The characters of a bearer token, none of which needs escaping in a URL's fragment.
        if token.len() < SHORTEST || !token.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._~+/=".contains(&c)) {
            let rule = format!("it must be {SHORTEST} or more letters, digits or -._~+/=; delete it to get a new one");
            return Err(unusable(&rule));
        }
        Ok(Self(token.to_owned()))
    }

    /// The file appears whole or not at all, so two servers that start together agree on it.
    fn save_unless_there(&self, path: &Path) -> io::Result<()> {
        let path = &std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", self.0)?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
            _ => Ok(()),
        }
    }

    pub fn is(&self, presented: &str) -> bool {
        self.0.as_bytes().ct_eq(presented.as_bytes()).into()
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}
