// The changes that an operator can make, and what each of them means.

/**
 * @typedef {object} Action
 * @property {string} path
 * @property {string} hook The `data-test` of its button.
 * @property {string} label
 * @property {string} noun What it counts.
 * @property {string} ask Goes before the count in the question.
 * @property {string} done Goes before the count in the toast.
 * @property {string} meaning
 * @property {string} [warning]
 * @property {boolean} [destructive]
 */

/** @type {Action} */
export const REDRIVE = {
  path: "dead-letters/redrive",
  hook: "redrive",
  label: "Redrive",
  noun: "dead letter",
  ask: "Redrive",
  done: "Redrove",
  meaning: "The consumer handles each message again. A redrive of many leaves out those that are too-old or erased.",
  warning: "This waives the order of the keys concerned: later messages may already have taken effect.",
};

/** @type {Action} */
export const MARK = {
  path: "dead-letters/mark",
  hook: "mark",
  label: "Retry the FAIL mark",
  noun: "dead letter",
  ask: "Retry the FAIL mark of",
  done: "Asked again for the FAIL mark of",
  meaning: "The consumer's dead-letter handler runs again, to mark the business record FAIL.",
};

/** @type {Action} */
export const DISCARD_LETTERS = {
  path: "dead-letters/discard",
  hook: "discard",
  label: "Discard",
  noun: "dead letter",
  ask: "Discard",
  done: "Discarded",
  meaning: "A discarded message never takes effect.",
  warning: "This cannot be undone. It waives the order of the keys concerned: later messages go on without it.",
  destructive: true,
};

/** @type {Action} */
export const RETRY_HELD = {
  path: "held/retry",
  hook: "retry",
  label: "Retry now",
  noun: "held key",
  ask: "Retry",
  done: "Asked for a retry of",
  meaning:
    "The key's oldest message is tried now instead of when it is due. A failure uses an attempt, and after the last " +
    "one the message becomes a dead letter.",
};

/** @type {Action} */
export const GIVE_UP = {
  path: "held/give-up",
  hook: "give-up",
  label: "Give up",
  noun: "held key",
  ask: "Give up on the head of",
  done: "Gave up on the head of",
  meaning: "The message at the head of the key gets no more attempts and becomes a dead letter.",
  warning: "This waives the order of the keys concerned: later messages may take effect without it.",
  destructive: true,
};

/** @type {Action} */
export const RETRY_OUTBOX = {
  path: "outbox/retry",
  hook: "retry",
  label: "Retry",
  noun: "outbox row",
  ask: "Retry",
  done: "Asked for a retry of",
  meaning: "A relay offers the event to Kafka again.",
};

/** @type {Action} */
export const DISCARD_OUTBOX = {
  path: "outbox/discard",
  hook: "discard",
  label: "Discard",
  noun: "outbox row",
  ask: "Discard",
  done: "Discarded",
  meaning: "A discarded event is never published.",
  warning: "This cannot be undone. It waives the order of the keys concerned: later events go on without it.",
  destructive: true,
};

/** @type {Action} */
export const CANCEL_SCHEDULED = {
  path: "scheduled/cancel",
  hook: "cancel",
  label: "Cancel the event",
  noun: "scheduled event",
  ask: "Cancel",
  done: "Cancelled",
  meaning: "A cancelled event is never published.",
  warning: "This cannot be undone.",
  destructive: true,
};

/** @type {Action} */
export const ACKNOWLEDGE = {
  path: "losses/acknowledge",
  hook: "acknowledge",
  label: "Acknowledge",
  noun: "loss report",
  ask: "Acknowledge",
  done: "Acknowledged",
  meaning: "The loss is no longer shown, and checks pass again.",
  warning: "This brings no message back. Recover what is missing first.",
};
