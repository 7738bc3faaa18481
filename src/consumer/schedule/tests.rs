//! Tests the schedule with numbers in place of records.
//!
//! Whatever backs off or is queued, the records of a key must run in order and in one job at a time.

use proptest::prelude::*;

use super::*;

/// A record is its number.
impl Admissible for usize {
    fn bytes(&self) -> usize {
        1
    }

    fn may_batch(&self) -> bool {
        self % 1000 != 7
    }

    fn may_queue_with(&self, _: &Self) -> bool {
        *self != 11
    }
}

const KEY: KeyId = [1; 32];

fn schedule(batch_size: u32) -> Schedule<usize> {
    with_topics(1, ConsumerSettings { batch_size: Some(batch_size), ..ConsumerSettings::default() })
}

fn with_topics(count: usize, settings: ConsumerSettings) -> Schedule<usize> {
    let topic = settings.of_topic("t", &crate::TopicSettings::new(), false);
    Schedule::new(&settings, &vec![&topic; count], Instant::now())
}

fn start(schedule: &mut Schedule<usize>, now: Instant) -> Option<Job<usize>> {
    schedule.start_next(1, now).map(|(_, job)| job)
}

#[test]
fn ready_buffers_are_spread_over_the_free_workers_and_a_lone_record_is_no_batch() {
    let sizes = |buffers: u8, workers: usize| {
        let (mut schedule, now) = (schedule(10), Instant::now());
        (0..buffers).for_each(|buffer| schedule.add_record(0, [buffer; 32], 0, now));
        let size = |(_, job)| if let Job::Batch(parts) = job { parts.len() } else { 0 };
        (1..=workers).rev().filter_map(|free| schedule.start_next(free, now)).map(size).collect::<Vec<_>>()
    };
    assert_eq!([sizes(2, 3), sizes(8, 3), sizes(50, 2)], [vec![0, 0], vec![3, 3, 2], vec![10, 10]]);
}

#[test]
fn a_step_that_is_asked_for_while_it_runs_follows_once() {
    let (mut schedule, now) = (schedule(1), Instant::now());
    schedule.add_step(0, KEY);
    for asked_again in [true, false] {
        assert!(start(&mut schedule, now).is_some());
        (0..3).filter(|_| asked_again).for_each(|_| schedule.add_step(0, KEY));
        assert!(start(&mut schedule, now).is_none());
        schedule.step_ended(0, KEY, false);
    }
    assert!(start(&mut schedule, now).is_none());
}

#[test]
fn a_buffer_that_fills_the_read_ahead_is_queued_with_its_running_record_first() {
    let (mut schedule, now) = (schedule(1), Instant::now());
    (100..1124).for_each(|record| schedule.add_record(0, KEY, record, now));
    assert!(matches!(start(&mut schedule, now), Some(Job::Admit(_, 100))));
    assert_eq!([now, now + LONGEST_WAIT_FOR_JOB].map(|now| schedule.spill(true, now)), [vec![], vec![KEY]]);
    schedule.buffer_job_ended(KEY, &[], vec![100], AfterJob::GoOn);
    let Some(Job::Queue(_, records)) = start(&mut schedule, now) else { panic!("expected a queue job") };
    assert_eq!(records, (100..612).collect::<Vec<_>>());
}

#[test]
fn a_new_record_waits_for_its_keys_queue_to_drain_but_not_for_long() {
    for drains_in_time in [true, false] {
        let (mut schedule, now) = (schedule(1), Instant::now());
        schedule.add_step(0, KEY);
        schedule.add_record(0, KEY, 0, now);
        assert!(matches!([(); 2].map(|()| start(&mut schedule, now)), [Some(Job::Step(..)), None]));
        match drains_in_time {
            true => schedule.step_ended(0, KEY, false),
            false => drop(schedule.spill(true, now + LONGEST_WAIT_FOR_QUEUE)),
        }
        assert_eq!(matches!(start(&mut schedule, now).unwrap(), Job::Admit(..)), drains_in_time);
    }
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn the_records_of_a_buffer_run_one_job_at_a_time_and_in_order_whatever_backs_off_or_is_queued(
        buffers in prop::collection::vec(0..4_u8, 0..40),
        picks in prop::collection::vec(0..10_000_usize, 60),
        batch_size in 1..8_u32,
    ) {
        let settings = ConsumerSettings { batch_size: Some(batch_size), buffer_bytes: 20, ..ConsumerSettings::default() };
        let (mut schedule, mut now) = (with_topics(2, settings), Instant::now());
        let topic_of = |buffer: KeyId| usize::from(buffer[0] % 2);
        buffers.iter().enumerate().for_each(|(record, &buffer)| schedule.add_record(topic_of([buffer; 32]), [buffer; 32], record, now));
        let (mut running, mut finished) = (Vec::new(), Vec::new());
        // A pick of 1 finishes all that a job has.
        for pick in picks.into_iter().chain([1; 200]) {
            now += Duration::from_millis(300);
            schedule.spill(pick % 3 == 0, now);
            (0..4).filter(|_| pick % 2 == 1).for_each(|buffer| schedule.wake(topic_of([buffer; 32]), Turn::Buffer([buffer; 32])));
            while let Some((topic, job)) = schedule.start_next(1 + pick % 2, now) {
                schedule.turns.note_end(topic, Some(pick % 5 == 0), now);
                let parts = match job {
                    Job::Admit(buffer, record) => vec![(buffer, vec![record])],
                    Job::Queue(buffer, records) => vec![(buffer, records)],
                    Job::Batch(parts) => {
                        let all: Vec<_> = parts.iter().flat_map(|(_, records)| records).collect();
                        prop_assert!(all.len() <= batch_size as usize && !all.contains(&&7));
                        parts
                    }
                    Job::Step(key, _) => vec![(key, Vec::new())],
                };
                for (buffer, records) in parts {
                    let of_buffer = (0..buffers.len()).filter(|record| buffers[*record] == buffer[0] && !finished.contains(record));
                    prop_assert_eq!(&of_buffer.take(records.len()).collect::<Vec<_>>(), &records);
                    prop_assert!(records.is_empty() || !running.contains(&(buffer, records.clone())));
                    running.push((buffer, records));
                }
            }
            if running.is_empty() {
                continue;
            }
            let (buffer, mut records) = running.swap_remove(pick % running.len());
            if records.is_empty() {
                schedule.step_ended(topic_of(buffer), buffer, pick % 4 == 0);
                continue;
            }
            let unfinished = records.split_off(records.len() - pick / 7 % (records.len() + 1));
            schedule.buffer_job_ended(buffer, &records, unfinished, [AfterJob::BackOff, AfterJob::GoOn, AfterJob::Queue][pick % 3]);
            (pick % 11 == 0).then(|| schedule.add_step(topic_of(buffer), buffer));
            finished.extend(records);
        }
        prop_assert_eq!((finished.len(), schedule.buffers.len(), schedule.steps.len()), (buffers.len(), 0, 0));
    }
}
