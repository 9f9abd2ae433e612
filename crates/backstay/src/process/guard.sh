# shellcheck shell=sh
# Kills each process group at its deadline, and all of them when their owner dies. Times are in tenths of a second.
#
# Standard input has one of these on each line. Standard output leads back to it, for the last two.
#   watch SLOT GROUP NOW [DEADLINE]
#   forget SLOT
#   time NOW
#   end
# Standard error is the read end of a pipe that only the owner holds open.
trap '' HUP INT TERM
exec 3<&2 2>/dev/null
slots=0 now=0 alarm='' group='' deadline=''

# The socket does not block, so a write fails while it is full.
send() { until echo "$1"; do sleep 1; done; }

load() { eval "group=\$group_$1 deadline=\$deadline_$1"; }
save() { eval "group_$1=$2 deadline_$1=$3"; }

# Has a `time` line come by then. No sleep is over 5 s, so one that is no longer needed soon ends.
wake_by() {
  span=$(($1 - now))
  span=$((span > 50 ? 50 : span < 1 ? 1 : span))
  [ -z "$alarm" ] || [ $((now + span)) -lt "$alarm" ] || return 0
  alarm=$((now + span))
  { sleep "$((span / 10)).$((span % 10))" || sleep $((span / 10 + 1)); } && send "time $alarm" &
}

# Kills the groups whose deadline has passed, or with `all` every group.
sweep() {
  slot=$slots earliest=''
  while [ "$slot" -gt 0 ]; do
    slot=$((slot - 1))
    load "$slot"
    [ -n "$group" ] || continue
    if [ "$1" = all ] || [ "${deadline:-$((now + 1))}" -le "$now" ]; then
      kill -9 "-$group"
      save "$slot"
    elif [ -n "$deadline" ] && [ "$deadline" -le "${earliest:-$deadline}" ]; then
      earliest=$deadline
    fi
  done
  [ -z "$earliest" ] || wake_by "$earliest"
}

{ read -r _ <&3; send end; } &

while read -r line; do
  # shellcheck disable=SC2086 # the line's words are the arguments
  set -- $line
  case $1 in
    watch)
      save "$2" "$3" "$5"
      slots=$(($2 < slots ? slots : $2 + 1)) now=$(($4 > now ? $4 : now))
      [ -z "$5" ] || wake_by "$5"
      ;;
    forget) save "$2" ;;
    time)
      now=$(($2 > now ? $2 : now))
      [ "$2" -lt "${alarm:-0}" ] || alarm=''
      # The shell keeps each finished sleep in memory until it has listed it.
      jobs >/dev/null
      sweep due
      ;;
    end) break ;;
  esac
done
sweep all
# The guard leads its own group, which holds its sleeps.
kill -9 "-$$"
