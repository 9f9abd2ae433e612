//! Imports run one way, in the order of the table in `docs/architecture.md`.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

use std::fs;
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let code = entries.filter(|path| path.file_stem().unwrap() != "tests");
    code.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

#[test]
fn no_module_imports_from_its_own_layer_or_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("../../docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Module")).skip(2).take_while(|row| !row.is_empty());
    let layers: Vec<Vec<&str>> =
        rows.map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect()).collect();
    let layer_of = |module: &str| layers.iter().position(|layer| layer.contains(&module));

    let mut wrong = Vec::new();
    for folder in fs::read_dir(root.join("src")).unwrap().map(|entry| entry.unwrap().path()).filter(|p| p.is_dir()) {
        let module = folder.file_name().unwrap().to_str().unwrap();
        let own = layer_of(module);
        assert!(own.is_some(), "`{module}` is not in the table");
        for file in sources(&folder) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            // A `pub use` only shows an item where users look for it.
            for line in code.lines().filter(|line| !line.trim_start().starts_with("//") && !line.starts_with("pub use"))
            {
                let names =
                    line.split("crate::").skip(1).filter_map(|rest| rest.split([':', ';', ',', '(', ')']).next());
                // A name from the crate's root hides which layer it is in.
                for name in names.filter(|&name| name != module && layer_of(name).is_none_or(|it| Some(it) >= own)) {
                    wrong.push(format!("{} uses crate::{name}", file.display()));
                }
            }
        }
    }
    assert_eq!(wrong, Vec::<String>::new());
}
