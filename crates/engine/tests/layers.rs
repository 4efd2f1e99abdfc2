//! The engine's top-level modules form layers: none imports, however indirectly, one that imports it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// A file's or a folder's code, without comments and unit tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|it| it != "rs") || path.ends_with("tests.rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The first name of each path that follows `root::`, alone or in braces.
fn names_under(root: &str, code: &str) -> Vec<String> {
    let paths = Regex::new(&format!(r"\b{root}::(\w+|\{{[^;]*\}})")).unwrap();
    let first_name = Regex::new(r"(\w+)(::\w+)*(::\{[^}]*\})?").unwrap();
    let names = |list: &str| first_name.captures_iter(list).map(|it| it[1].to_owned()).collect::<Vec<_>>();
    paths.captures_iter(code).flat_map(|path| names(&path[1])).collect()
}

fn imports() -> Imports {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::<String, String>::new();
    for path in fs::read_dir(&source).unwrap().map(|entry| entry.unwrap().path()) {
        *modules.entry(path.file_stem().unwrap().to_str().unwrap().to_owned()).or_default() += &code(&path);
    }
    let root = modules.remove("lib").unwrap();
    // A name that the root re-exports belongs to the module that it comes from.
    let mut owners = BTreeMap::new();
    for module in modules.keys() {
        owners.extend(names_under(module, &root).into_iter().map(|name| (name, module)));
    }
    owners.extend(modules.keys().map(|module| (module.clone(), module)));
    let imported = |(module, code): (&String, &String)| {
        let used = names_under("crate", code).into_iter().filter_map(|name| owners.get(&name).copied());
        (module.clone(), used.filter(|&other| other != module).cloned().collect())
    };
    modules.iter().map(imported).collect()
}

/// What is left once all modules that stand below or above the rest are taken away.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.values_mut().for_each(|used| used.retain(|other| before.contains_key(other)));
        imports.retain(|module, used| !used.is_empty() && before.values().any(|it| it.contains(module)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_module_is_in_a_circle_of_imports() {
    assert_eq!(circles(imports()), Imports::new());
}

#[test]
fn a_circle_through_a_re_export_would_be_found() {
    let mut imports = imports();
    assert!(imports["machine"].contains("engine"));
    imports.get_mut("engine").unwrap().insert("machine".into());
    assert!(circles(imports).contains_key("machine"));
}
