# shellcheck shell=sh
# Reads lines of a slot and the process group in it, if any. At the end of the input, kills the groups that are left.
trap '' HUP INT TERM
slots=0
while read -r slot group; do
  eval "group_$slot=$group"
  [ "$slot" -lt "$slots" ] || slots=$((slot + 1))
done
while [ "$slots" -gt 0 ]; do
  slots=$((slots - 1))
  eval "group=\$group_$slots"
  [ -z "$group" ] || kill -9 "-$group"
done
