// The shapes of the API's JSON. Only the type checker reads this file.

/**
 * @typedef {object} Selection
 * @property {number} [id]
 * @property {string} [consumer]
 * @property {string} [topic]
 * @property {string} [key]
 * @property {string} [error]
 * @property {string} [pattern]
 * @property {boolean} [all] Lets a change have no condition.
 */

/**
 * @typedef {object} Status
 * @property {string} now
 * @property {OutboxStatus} outbox
 * @property {ScheduledStatus} scheduled
 * @property {Relay[]} relays
 * @property {{connected: boolean, ending: boolean} | null} cdc
 * @property {Consumer[]} consumers
 * @property {number} undelivered_alerts
 * @property {Stall[]} stalls
 */

/** @typedef {{kind: string, consumer: string | null, topic: string | null, cause: string, since: string}} Stall */

/** @typedef {{id: number, consumer: string, topic: string, detail: string}} Loss */

/**
 * @typedef {object} Partition
 * @property {string} topic
 * @property {number} partition
 * @property {number | null} lag
 * @property {string | null} instance
 * @property {string} progressed_at
 */

/**
 * @typedef {object} OutboxStatus
 * @property {number} pending
 * @property {number} processing
 * @property {number} sent
 * @property {boolean} sent_is_estimate
 * @property {number} dead
 * @property {number | null} oldest_pending_seconds
 */

/** @typedef {{id: string, lanes: number[], in_flight: number, stalled: boolean}} Relay */

/**
 * @typedef {object} Consumer
 * @property {string} name
 * @property {number} held_keys
 * @property {number} queued
 * @property {number | null} oldest_held_seconds
 * @property {number} dead_letters
 * @property {number} unmarked
 * @property {number} losses
 * @property {{id: string}[]} instances
 * @property {Partition[]} partitions
 * @property {Pause[]} pauses
 */

/** @typedef {{topic: string | null, actor: string, since: string, is_rebuild: boolean}} Pause */

/** @typedef {{waiting: number, waiting_is_estimate: boolean, next_due_at: string | null}} ScheduledStatus */

/**
 * @typedef {object} ScheduledEvent
 * @property {number} id
 * @property {string} topic
 * @property {string | null} key
 * @property {string | null} key_value
 * @property {string} message_id
 * @property {string | null} event_type
 * @property {string} scheduled_at
 * @property {string} due_at
 * @property {string | null} error
 */

/**
 * @typedef {object} Sample
 * @property {string} at
 * @property {number} pending
 * @property {number} published_per_second
 * @property {number} held_keys
 * @property {number} dead_letters
 */

/**
 * @typedef {object} Group
 * @property {string} consumer
 * @property {string} topic
 * @property {string} cause
 * @property {string} pattern
 * @property {number} count
 * @property {number} unmarked
 * @property {number} erased
 * @property {string} first_at
 * @property {string} last_at
 */

/**
 * @typedef {object} Letter
 * @property {number} id
 * @property {string} consumer
 * @property {string} topic
 * @property {string} message_id
 * @property {string | null} key
 * @property {string | null} key_value
 * @property {number} partition
 * @property {number} offset
 * @property {string} cause
 * @property {string} error
 * @property {number} attempts
 * @property {boolean} marked
 * @property {string | null} mark_error
 * @property {boolean} erased
 * @property {string} created_at
 */

/**
 * @typedef {object} Payload
 * @property {"avro" | "protobuf" | "json" | "text" | "bytes" | "tombstone" | "erased"} format
 * @property {string} text
 * @property {number} size
 * @property {string | null} note
 */

/** @typedef {{headers: {name: string, value: string | null}[], payload: Payload}} Content */

/**
 * @typedef {object} HeldKey
 * @property {number} id
 * @property {string} consumer
 * @property {string} topic
 * @property {string | null} key
 * @property {string | null} key_value
 * @property {string} message_id
 * @property {"RUN" | "FAIL" | "DEAD"} phase
 * @property {number} attempts
 * @property {number | null} max_attempts
 * @property {number} queued
 * @property {string | null} error
 * @property {string} held_since
 * @property {string | null} due_at
 */

/**
 * @typedef {object} OutboxRow
 * @property {number} id
 * @property {string} topic
 * @property {string | null} key
 * @property {string | null} key_value
 * @property {string} message_id
 * @property {string | null} event_type
 * @property {"PENDING" | "DEAD" | "SENT"} state
 * @property {number} attempts
 * @property {string | null} error
 * @property {string} enqueued_at
 * @property {string | null} retry_at
 */

/** @typedef {{at: string | null, kind: string, consumer: string | null, actor: string | null, text: string}} Step */

/** @typedef {{stories: Story[], has_more: boolean}} Stories */

/**
 * @typedef {object} Story
 * @property {string} message_id
 * @property {string} topic
 * @property {string | null} key
 * @property {string | null} key_value
 * @property {Step[]} steps
 */

/** @typedef {{id: number, at: string, actor: string, action: string, selection: string, changed: number}} AuditEntry */

/** @typedef {{matched: number, changed: number}} Outcome */

export {};
