//! Checks that each link in the manual, and each mention of one of its pages in the code, leads somewhere.

use std::path::{Path, PathBuf};

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page
        .lines()
        .filter_map(|line| line.trim_start_matches('#').strip_prefix(' ').filter(|_| line.starts_with('#')));
    let is_kept = |character: &char| character.is_alphanumeric() || " -_".contains(*character);
    headings
        .map(|heading| heading.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-"))
        .collect()
}

/// `link` is relative to `folder`, and with no file name it leads into `page`.
fn leads_somewhere(link: &str, folder: &Path, page: &Path) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { folder.join(file) };
    target.exists()
        && (anchor.is_empty() || anchors(&std::fs::read_to_string(target).unwrap()).iter().any(|it| it == anchor))
}

#[test]
fn every_link_into_the_manual_leads_to_a_page_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = ["docs", "src", "examples", "monitoring", "deploy", "devtools"];
    let mut files = folders.map(|folder| files_under(&root.join(folder))).concat();
    files.extend(["README.md", "CHANGELOG.md"].map(|name| root.join(name)));
    let (mut checked, mut broken) = (0, Vec::new());
    for file in &files {
        let Ok(text) = std::fs::read_to_string(file) else { continue };
        let is_page = file.extension().is_some_and(|extension| extension == "md");
        let (before, folder) = if is_page { ("](", file.parent().unwrap()) } else { ("docs/", &*root.join("docs")) };
        for rest in text.split(before).skip(1) {
            let link = rest
                .split(|it: char| !it.is_alphanumeric() && !"./#-_:".contains(it))
                .next()
                .unwrap()
                .trim_end_matches('.');
            if link.contains("://") || !is_page && !link.contains(".md") {
                continue;
            }
            checked += 1;
            if !leads_somewhere(link, folder, file) {
                broken.push(format!("{}: {link}", file.display()));
            }
        }
    }
    assert!(broken.is_empty() && checked > 100, "of {checked} links: {broken:#?}");
}
