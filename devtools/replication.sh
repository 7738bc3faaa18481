# shellcheck shell=bash
# A primary and a standby for one test or one fault run. tests/support/replica_set.rs drives this.

# serve_replica_set <postgres|mysql> [folder for the logs]
#
# Reads requests such as "start primary" or "kill standby", and answers each with that server's URL
# once it is done. The end of the input kills the servers and deletes their data, so they cannot
# outlive their caller, however that ends.
serve_replica_set() {
  local database=$1 action role
  [[ $database == postgres || $database == mysql ]] || die "a replica set is of postgres or mysql, not $database"
  locked "${database}_fetch"
  # Outside the checkout, which the user that runs PostgreSQL may be unable to enter.
  STATE=$(mktemp --directory /var/tmp/oncebox-replica-set.XXXXXXXX)
  trap erase_replica_set EXIT
  chmod 755 "$STATE"
  # shellcheck disable=SC2034 # process.sh reads it.
  LOGS=${2:-$STATE}
  while read -r action role; do
    case $action:$role in
      start:primary | start:standby)
        "${database}_start_member" "$role"
        "${database}_await" "$role"
        ;;
      kill:primary | kill:standby) crash_server "$role" ;;
      *) die "a replica set cannot $action $role" ;;
    esac </dev/null >&2
    "${database}_address" "$role"
  done
}

erase_replica_set() {
  local role segment
  for role in standby primary; do
    kill_process "$role"
    # A killed PostgreSQL leaves its System V memory segment, whose id is on line 7 of this file.
    if [[ -f $STATE/$role/postmaster.pid ]] && read -r _ segment < <(sed -n 7p "$STATE/$role/postmaster.pid"); then
      ipcrm --shmem-id "$segment" || true
    fi
  done
  rm -rf "$STATE"
}

# postgres_start_member <primary|standby>. The standby's first start needs the primary.
postgres_start_member() {
  local data=$STATE/$1
  if [[ ! -d $data ]]; then
    postgres_make_data_folder "$data"
    if [[ $1 == primary ]]; then
      postgres_create_database "$data" --no-sync
    else
      "${AS_POSTGRES[@]}" "$POSTGRES_BIN/pg_basebackup" --dbname "$(postgres_address primary)" --pgdata "$data" \
        --write-recovery-conf --checkpoint fast --no-sync
    fi
  fi
  # The standby finds a restarted primary soon, and with the log that it still needs. With mmap, a
  # killed server leaves nothing in /dev/shm.
  postgres_spawn "$1" "$data" -c wal_retrieve_retry_interval=200ms -c wal_keep_size=1GB \
    -c dynamic_shared_memory_type=mmap
}

# mysql_start_member <primary|standby>. Both begin with the same empty data, so the standby can
# replay the primary's binary log from its start.
mysql_start_member() {
  local id=1 small_log=--loose-innodb-redo-log-capacity=32M
  if [[ ! -d $STATE/primary ]]; then
    mkdir "$STATE/primary"
    "${MYSQLD[@]}" --datadir="$STATE/primary/data" --initialize-insecure "$small_log"
    # Each server then draws a UUID of its own.
    rm "$STATE/primary/data/auto.cnf"
    cp -R "$STATE/primary" "$STATE/standby"
  fi
  if [[ $1 == standby ]]; then id=2; fi
  # A killed process loses nothing that it has written, so the binary log need not wait for the disk.
  mysql_spawn "$1" "$STATE/$1" --server-id="$id" --gtid-mode=ON --enforce-gtid-consistency=ON --sync-binlog=0 \
    "$small_log"
}
