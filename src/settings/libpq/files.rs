//! Reads libpq's service files and its password file.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use super::keyword;
use crate::model::text::sanitize;

/// Where Debian's and Red Hat's builds of libpq look when `PGSYSCONFDIR` is not set.
const SYSTEM_FOLDERS: [&str; 3] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc"];

type Entries = Vec<(&'static str, String)>;

/// The parameters of a service, from the user's file or else the system's.
pub(super) fn service(
    name: &str,
    variable: &dyn Fn(&str) -> Option<String>,
    home: Option<&Path>,
) -> Result<Entries, String> {
    let named = variable("PGSERVICEFILE").map(PathBuf::from);
    let folders = variable("PGSYSCONFDIR").map_or(SYSTEM_FOLDERS.map(PathBuf::from).to_vec(), |it| vec![it.into()]);
    let users = named.clone().or_else(|| Some(home?.join(".pg_service.conf")));
    for path in users.into_iter().chain(folders.into_iter().map(|folder| folder.join("pg_service.conf"))) {
        let refuse = |why: String| sanitize(&format!("cannot read the service file {}: {why}", path.display()));
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == NotFound && named.as_ref() != Some(&path) => continue,
            text => text.map_err(|error| refuse(error.to_string()))?,
        };
        if let Some(entries) = find_service(&text, name).map_err(refuse)? {
            return Ok(entries);
        }
    }
    Err(sanitize(&format!("no service file has the service `{name}`: check PGSERVICEFILE and ~/.pg_service.conf")))
}

pub(super) fn find_service(text: &str, name: &str) -> Result<Option<Entries>, String> {
    let (heading, mut lines) =
        (format!("[{name}]"), text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..));
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let entry = |(line, number): (&str, u64)| {
        let entry = line.split_once('=').and_then(|(name, value)| Some((keyword(name.trim())?, value.to_owned())));
        entry.filter(|(key, _)| *key != "service").ok_or_else(|| format!("line {number} is not like host=db"))
    };
    let section = lines.take_while(|(line, _)| !line.starts_with('['));
    section
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(entry)
        .collect::<Result<_, _>>()
        .map(Some)
}

/// As in libpq, a file that cannot be used is passed over, since the server may ask for no password.
pub(super) fn password(path: &Path, login: [&str; 4]) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
        let path = sanitize(&path.display().to_string());
        tracing::warn!("the password file {path} is not used, since others have access to it: chmod it to 0600");
        return None;
    }
    find_password(&String::from_utf8_lossy(&std::fs::read(path).ok()?), login)
}

/// A line is `host:port:database:user:password`, and the first that matches counts.
pub(super) fn find_password(text: &str, login: [&str; 4]) -> Option<String> {
    text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in login {
            let (field, rest) = split_field(line);
            line = rest.filter(|_| field == wanted || line.starts_with("*:"))?;
        }
        Some(split_field(line).0)
    })
}

/// Returns the first field without its escapes, and the text after its colon.
fn split_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut rest) = (String::new(), line.chars());
    while let Some(character) = rest.next() {
        match character {
            ':' => return (field, Some(rest.as_str())),
            '\\' => field.push(rest.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}
