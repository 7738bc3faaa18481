//! One run, from empty servers to the verdict.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use fastrand::Rng;
use oncebox::{BoxError, Settings};
use tokio::process::Command;
use tokio::time::sleep;
use url::Url;

use crate::Drivers;
use crate::alert_rules::STALL_AGE;
use crate::checker::{self, History, Violation};
use crate::database::Database;
use crate::database_servers::DatabaseServers;
use crate::flow_rules::{self, PAUSED_WITHIN};
use crate::ledger::{BATCH_SIZE, PARTITIONS, TIMERS_TOPIC};
use crate::producer::Teller;
use crate::schedule::{self, Actor, Peer, QUIET, Strike};
use crate::stage::Stage;
use crate::support::kafka;
use crate::timer_rules::State;
use crate::upgrade::Upgrade;
use crate::{Options, bursts, consumer, history, ledger, recovery};

/// Of each consumer. Each group has rivals with batches and without.
const BATCH_SIZES: [usize; 4] = [1, BATCH_SIZE, BATCH_SIZE, 1];

pub async fn run<D: Database>(options: Options) -> Result<(), BoxError> {
    let logs = options.logs.clone().ok_or("start this with ./dev chaos, which gives it servers of its own")?;
    let length = Duration::try_from_secs_f64(options.minutes * 60.0).map_err(|error| format!("--minutes: {error}"))?;
    let strikes = match options.recovery {
        true => schedule::each_kind(),
        false if options.no_faults => Vec::new(),
        false => schedule::random(options.seed, length, PARTITIONS.into()),
    };
    let title = format!("seed {} on {} with {} broker(s)", options.seed, D::SERVER, options.brokers);
    println!("{title}: {} faults to come; the logs are in {}", strikes.len(), logs.display());

    let database = DatabaseServers::start(D::SERVER, &logs).await;
    let upgrade = options.upgrade.then(Upgrade::new);
    let teller = set_up::<D>(database.url(), upgrade.as_ref(), options.thousands_archived).await?;
    let stage = Stage::open(database, &logs, commands::<D>(options.clone(), upgrade.clone())).await;
    let mut seeds = Rng::with_seed(options.seed);
    let (during_faults, afterwards) = (seeds.fork(), seeds.fork());
    let play = async {
        if let Some(upgrade) = &upgrade {
            let strikes = schedule::beside_the_release(options.seed, length, PARTITIONS.into());
            tokio::select! {
                report = upgrade.play::<D>(&stage, &strikes) => println!("{title}: {}", report?),
                () = bursts::keep_posting::<D>(&stage, &teller, seeds.fork()) => unreachable!(),
            }
        }
        sleep(QUIET).await;
        // No fault excuses this pause.
        stage.pause(0, PAUSED_WITHIN * 3 / 2).await;
        let faults = async { if options.no_faults { sleep(length).await } else { stage.play::<D>(&strikes).await } };
        tokio::select! {
            () = recovery::measure::<D>(&stage, &teller, &strikes), if options.recovery => {}
            () = faults, if !options.recovery => {}
            () = bursts::keep_posting::<D>(&stage, &teller, during_faults), if !options.recovery => {}
        }
        stage.stop(|actor| matches!(actor, Actor::Producer(_))).await;
        let under_faults = history::count(stage.database.url(), "effect").await;
        let burst = bursts::post_beside_neighbours::<D>(&stage, &teller, afterwards).await;
        Ok::<_, BoxError>((under_faults, burst, history::until_quiet(stage.database.url()).await))
    };
    let (under_faults, burst, is_quiet) = tokio::select! {
        played = play => played?,
        () = stage.supervise() => unreachable!(),
        () = bursts::mend_dead_rows::<D>(&stage) => unreachable!(),
    };
    stage.stop(|_| true).await;

    let history = History { burst_without_faults: Some(burst?), ..history::read::<D>(&stage).await };
    let violations = checker::check(&history);
    let effects: usize = history.consumers.iter().map(|outcomes| outcomes.effects.len()).sum();
    println!(
        "{title}: {} faults, {} events, {} published again, {effects} effects ({under_faults} before the last fault \
         healed), {} dead letters, {} rows refused, {} COMMIT and {} produce answers lost, {} violations",
        strikes.len(),
        history.postings.len(),
        history.records.len() - history.published().len(),
        history.consumers.iter().map(|outcomes| outcomes.dead_letters.len()).sum::<usize>(),
        HashSet::<_>::from_iter(&history.refused_by_kafka).len(),
        stage.answers_lost(Peer::Database),
        stage.answers_lost(Peer::Kafka),
        violations.len(),
    );
    println!("{title}: {}", describe_losses_and_alerts(&history));
    let (flow, has_raced) = describe_flow(&history);
    println!("{title}: {flow}");
    let [within, after] = *stage.chains_broken.lock().unwrap();
    println!("{title}: {within} connections were closed within a chained COMMIT, and {after} just after one");
    let has_broken_chains = options.no_faults || options.recovery || within > 0 && after > 0;
    // A failover that lost nothing would prove nothing, and neither would oversized rows that Kafka took.
    let has_lost_effects = options.no_faults || history.lost.effects.iter().all(|&lost| lost > 0);
    if violations.is_empty()
        && is_quiet
        && effects > 0
        && has_lost_effects
        && has_raced
        && has_broken_chains
        && !history.refused_by_kafka.is_empty()
    {
        return Ok(());
    }
    explain(&strikes, &history, &violations);
    Err(format!("{title} failed").into())
}

async fn set_up<D: Database>(
    url: &Url,
    upgrade: Option<&Upgrade>,
    thousands_archived: u32,
) -> Result<Teller, BoxError> {
    let settings = Settings::builder().env().set("database.url", url).build()?;
    let mut conn = D::Conn::establish(url.as_str()).await?;
    conn.batch_execute(&ledger::tables(D::SERIAL_KEY)).await?;
    match upgrade {
        Some(upgrade) => upgrade.create_tables::<D>(url, thousands_archived).await?,
        None => drop(oncebox::migrate(&mut conn).await?),
    }
    for group in ledger::GROUPS {
        consumer::on_diesel::<D>(group, &settings).await?.create_topics(PARTITIONS).await?;
    }
    kafka::create_topic(TIMERS_TOPIC, PARTITIONS.into(), &[]).await;
    Ok(Teller::new::<D>(&settings, &mut conn).await?)
}

fn commands<D: Database>(
    options: Options,
    upgrade: Option<Upgrade>,
) -> impl Fn(Actor) -> Command + Clone + Send + Sync + 'static {
    let starts = Arc::new(AtomicU64::new(0));
    move |actor| {
        // Each start of a producer draws other postings.
        let (seed, rate) = (options.seed.rotate_left(32) ^ starts.fetch_add(1, Ordering::Relaxed), options.rate / 3);
        if let Some(command) = upgrade.as_ref().and_then(|upgrade| upgrade.released_command(actor, seed, rate)) {
            return command;
        }
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--database", D::SERVER]);
        match actor {
            Actor::Relay(_) => {
                command = Command::new(env!("CARGO_BIN_EXE_oncebox"));
                command.arg("relay");
            }
            Actor::Consumer(number) => {
                let is_on_sqlx = match options.consumers {
                    Drivers::Diesel => false,
                    Drivers::Sqlx => true,
                    Drivers::Both => number < 2,
                };
                command.args(is_on_sqlx.then_some("--consumers=sqlx"));
                command.args(["consume", &actor.group().unwrap().to_string()]);
                command.env("ONCEBOX_CONSUMER__BATCH_SIZE", BATCH_SIZES[usize::from(number)].to_string());
            }
            Actor::Producer(_) => {
                command.args([format!("--seed={seed}"), format!("--rate={rate}")]);
                command.args(options.recovery.then_some("--recovery")).arg("produce");
            }
        }
        // Release 0.1.0 would refuse this setting.
        command.env("ONCEBOX_ALERTS__STALL_AGE_MS", STALL_AGE.as_millis().to_string());
        command
    }
}

fn describe_losses_and_alerts(history: &History) -> String {
    let (published, mut kinds) = (history.published(), BTreeMap::<_, usize>::new());
    history.timeline.alerts.iter().for_each(|alert| *kinds.entry(&alert.kind).or_default() += alert.count);
    let lost = history.lost_postings();
    format!(
        "the failover lost {:?} effects and {} postings, {} of them published; the alerts were {kinds:?}",
        history.lost.effects,
        lost.len(),
        lost.iter().filter(|posting| published.contains(&posting.id)).count(),
    )
}

/// Also returns whether cancellations have both won and lost their race, and a bulk handler has had several messages.
fn describe_flow(history: &History) -> (String, bool) {
    let timers = |state| history.timers.stored.iter().filter(|timer| timer.state == state).count();
    let [cancelled, moved, too_late] = [State::Cancelled, State::Moved, State::TooLate].map(timers);
    let in_bulk = history.consumers.iter().flat_map(|outcomes| &outcomes.runs).filter(|run| run.together > 1).count();
    let text = format!(
        "{} scheduled events, of which {cancelled} were cancelled, {moved} replaced and {too_late} reached too late; \
         {} pauses, {} of them checked; {in_bulk} effects in bulk",
        history.timers.stored.len(),
        history.timeline.pauses.len(),
        flow_rules::quiet_times(history).count(),
    );
    (text, cancelled > 0 && too_late > 0 && in_bulk > 0)
}

fn explain(strikes: &[Strike], history: &History, violations: &[Violation]) {
    println!("\nThe schedule, from the end of the quiet stretch:");
    strikes.iter().for_each(|strike| println!("{strike}"));
    let mut by_promise = BTreeMap::<_, Vec<_>>::new();
    violations.iter().for_each(|violation| by_promise.entry(violation.promise).or_default().push(violation));
    for (promise, violations) in by_promise {
        println!("\n{promise:?} is broken {} times:", violations.len());
        violations.iter().take(5).for_each(|violation| println!("  {}", violation.what));
        if let Some(account) = violations.iter().find_map(|violation| violation.account) {
            println!("The history of account {account}:\n{}", checker::story(history, account));
        }
    }
}
