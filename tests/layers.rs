//! Checks the structure that `docs/architecture.md` describes, by reading the source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

/// A module may import only from those in earlier entries.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["settings", "runtime"],
    &["driver"],
    &["store", "kafka", "codec"],
    &["handler"],
    &["outbox", "inbox", "alert"],
    &["monitor"],
    &["relay"],
    &["consumer", "operator", "testing"],
];

const DRIVER_CRATES: &[&str] =
    &["bb8", "deadpool", "diesel", "diesel_async", "mysql_async", "sea_orm", "sqlx", "sqlx_core", "tokio_postgres"];

struct Source {
    /// Relative to `src`.
    path: PathBuf,
    text: String,
}

impl Source {
    fn all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let (mut folders, mut sources) = (vec![root.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|it| it == "rs") {
                    let text = std::fs::read_to_string(&path).unwrap();
                    sources.push(Self { path: path.strip_prefix(&root).unwrap().to_owned(), text });
                }
            }
        }
        sources
    }

    /// The first two names of each path that it has, with `super` resolved where that leads to the crate's root.
    fn paths(&self) -> Vec<(String, String)> {
        let depth = self.path.components().count() - usize::from(self.path.ends_with("mod.rs"));
        let mut paths = Vec::new();
        collect_paths(self.text.parse().unwrap(), depth, &mut paths);
        paths
    }
}

/// `depth` is how many times `super` leads from these tokens to the crate's root.
fn collect_paths(tokens: TokenStream, depth: usize, paths: &mut Vec<(String, String)>) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_word = |at: usize, word: &str| matches!(tokens.get(at), Some(TokenTree::Ident(it)) if it == word);
    let is_colon = |at: usize| matches!(tokens.get(at), Some(TokenTree::Punct(it)) if it.as_char() == ':');
    let is_separator = |at| is_colon(at) && is_colon(at + 1);
    let continues_path = |at: usize| at >= 2 && is_separator(at - 2);
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => {
                collect_paths(group.stream(), depth + usize::from(at >= 2 && is_word(at - 2, "mod")), paths);
            }
            TokenTree::Ident(first) if is_separator(at + 1) && !continues_path(at) => {
                let leads_to_root = (0..depth).all(|step| is_word(at + 3 * step, "super"));
                let (first, steps) = if leads_to_root { ("crate".to_owned(), depth) } else { (first.to_string(), 1) };
                let seconds = tokens.get(at + 3 * steps).map(first_names).unwrap_or_default();
                paths.extend(seconds.into_iter().map(|second| (first.clone(), second)));
            }
            _ => {}
        }
    }
}

/// The name, or the first name of each entry in `{a::b, c}`.
fn first_names(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else { return vec![token.to_string()] };
    let tokens: Vec<_> = group.stream().into_iter().map(|it| it.to_string()).collect();
    tokens.split(|it| it == ",").filter_map(|entry| entry.first().cloned()).collect()
}

/// The module that each of `lib.rs`'s re-exports comes from.
fn homes_of_exports(lib: &Source) -> HashMap<String, String> {
    let exports = lib.text.split("\npub use ").skip(1).filter_map(|rest| rest.split(';').next());
    let mut homes = HashMap::new();
    for (home, rest) in exports.flat_map(str::lines).filter_map(|line| line.trim().split_once("::")) {
        let names = rest.split(|it: char| !it.is_alphanumeric() && it != '_');
        homes.extend(names.map(|name| (name.to_owned(), home.to_owned())));
    }
    homes
}

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

#[test]
fn imports_point_down() {
    let sources = Source::all();
    let exports = homes_of_exports(sources.iter().find(|it| it.path == Path::new("lib.rs")).unwrap());
    let (mut checked, mut wrong) = (0, Vec::new());
    for source in &sources {
        let module = source.path.iter().next().unwrap().to_str().unwrap();
        // The binary is a crate of its own, which sees only the public API.
        if ["lib.rs", "main.rs", "cli"].contains(&module) {
            continue;
        }
        let layer = layer_of(module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
        for (_, name) in source.paths().into_iter().filter(|(first, _)| first == "crate") {
            let home = if layer_of(&name).is_some() { &name } else { exports.get(&name).unwrap_or(&name) };
            match layer_of(home) {
                Some(other) if other < layer || home == module => checked += 1,
                // What `lib.rs` has for unit tests.
                None if ["seeded", "in_little_memory"].contains(&&*name) => {}
                _ => wrong.push(format!("{} imports `{name}`, of `{home}`", source.path.display())),
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(checked > sources.len(), "only {checked} imports were found");
}

/// The files that have a path which starts with one of these crates.
fn files_that_name(crates: &[&str]) -> Vec<PathBuf> {
    let names_one = |source: &Source| source.paths().iter().any(|(first, _)| crates.contains(&&**first));
    let files: Vec<_> = Source::all().into_iter().filter(names_one).map(|it| it.path).collect();
    assert!(!files.is_empty(), "no file names {crates:?}");
    files
}

#[test]
fn only_the_adapters_name_a_driver() {
    let mut files = files_that_name(DRIVER_CRATES);
    // `HandlerError` is implemented for the drivers' errors beside that trait.
    files.retain(|path| !path.starts_with("driver/adapters") && path != Path::new("handler/verdict.rs"));
    assert!(files.is_empty(), "{files:#?}");
}

#[test]
fn only_the_kafka_module_names_rdkafka() {
    let mut files = files_that_name(&["rdkafka"]);
    files.retain(|path| !path.starts_with("kafka"));
    assert!(files.is_empty(), "{files:#?}");
}

#[test]
fn every_file_begins_by_saying_what_it_is_for() {
    let lacks_header = |source: &Source| !source.text.starts_with("//! ") && !source.text.starts_with("#![doc");
    let files: Vec<_> = Source::all().into_iter().filter(lacks_header).map(|it| it.path).collect();
    assert!(files.is_empty(), "{files:#?}");
}
