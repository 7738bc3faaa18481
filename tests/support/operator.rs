//! The `oncebox` command as an operator or a script uses it.

use serde_json::Value;
use tokio::process::Command;

use super::patiently;
use super::process::{Process, cli};
use super::world::World;

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub async fn run(command: &mut Command) -> Ran {
    let output = patiently(command.stdin(std::process::Stdio::null()).kill_on_drop(true).output()).await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let code = output.status.code().unwrap_or_else(|| panic!("{}: {stdout}{stderr}", output.status));
    Ran { code, stdout, stderr }
}

impl Ran {
    /// Everything that it printed, if it ended with this code.
    #[track_caller]
    pub fn ended_with(self, code: i32) -> String {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

impl World {
    /// The words of `line` are the arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = cli();
        command.args(line.split(' ')).env("DATABASE_URL", self.database.url.as_str());
        command
    }

    pub async fn ends_with(&self, code: i32, line: &str) -> String {
        run(&mut self.command(line)).await.ended_with(code)
    }

    /// Repeats the command until it ends with this code.
    pub async fn until_it_ends_with(&self, code: i32, line: &str) -> String {
        let ran = async || {
            let ran = run(&mut self.command(line)).await;
            (ran.code, ran.stdout + &ran.stderr)
        };
        super::until(ran, |(found, _)| *found == code).await.1
    }

    /// Runs the command that an alert names and that starts with these words, and says yes to it.
    pub async fn follows(&self, alert: &oncebox::Alert, words: &str) -> String {
        self.says(&format!("{} --yes", command_in(alert, words))).await
    }

    pub async fn says(&self, line: &str) -> String {
        self.ends_with(0, line).await
    }

    pub async fn json(&self, line: &str) -> Value {
        let ran = run(self.command(line).arg("--json")).await;
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        serde_json::from_str(&ran.stdout).unwrap()
    }

    /// One field of each row of a list.
    pub async fn column(&self, line: &str, field: &str) -> Vec<String> {
        let text = |row: &Value| row[field].as_str().map_or_else(|| row[field].to_string(), str::to_owned);
        self.json(line).await.as_array().unwrap().iter().map(text).collect()
    }

    pub async fn until_count(&self, from: &str, count: usize) {
        self.until_rows(&format!("SELECT count(*) FROM {from}"), &[&count.to_string()]).await;
    }

    /// Stores dead letters of this world's consumer, as copies of its first.
    pub async fn multiply_dead_letter(&self, digits: u32) {
        let numbers = numbers(digits);
        let same =
            "consumer, topic, kafka_partition, kafka_offset, message_key, payload, headers, cause, error, attempts,
                    marked, pattern, key_id";
        self.rows(&format!(
            "INSERT INTO oncebox_dead_letter (message_id, {same}) SELECT concat('copy/', n), {same} FROM oncebox_dead_letter, {numbers}"
        ))
        .await;
        self.rows(
            "INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
             SELECT consumer, topic, message_id, 'DEAD' FROM oncebox_dead_letter WHERE message_id LIKE 'copy/%'",
        )
        .await;
    }
}

impl Process {
    /// The URL that it says it serves.
    pub async fn until_url(&self) -> String {
        self.until_it_prints("http://127.0.0.1:").await;
        let output = self.output();
        output[output.find("http://127.0.0.1:").unwrap()..]
            .split_whitespace()
            .next()
            .unwrap()
            .trim_end_matches('/')
            .to_owned()
    }
}

/// A table of the numbers `n` that have at most this many digits, in SQL that both databases take.
pub fn numbers(digits: u32) -> String {
    let ten = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect::<Vec<_>>().join(" UNION ALL ");
    let sum: Vec<_> = (0..digits).map(|place| format!("t{place}.d * {}", 10_u64.pow(place))).collect();
    let tables: Vec<_> = (0..digits).map(|place| format!("({ten}) t{place}")).collect();
    format!("(SELECT {} AS n FROM {}) numbers", sum.join(" + "), tables.join(", "))
}

/// The arguments of the command that an alert names and that starts with these words.
pub fn command_in(alert: &oncebox::Alert, words: &str) -> String {
    let text = alert.to_string();
    let command = text.split('`').find_map(|part| part.strip_prefix("oncebox ").filter(|it| it.starts_with(words)));
    command.unwrap_or_else(|| panic!("no `{words}` in: {text}")).to_owned()
}
