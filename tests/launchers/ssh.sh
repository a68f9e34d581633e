# `twinrail run --hosts` through OpenSSH.

install openssh-client openssh-server
mkdir -p /run/sshd
for key in host user; do ssh-keygen -q -t ed25519 -N '' -f "$work/$key"; done
echo "h1 $(<"$work/host.pub")" >"$work/known_hosts"
serve h1 /usr/sbin/sshd -D -e -f /dev/null -h "$work/host" -o ListenAddress=10.77.9.2 \
  -o "AuthorizedKeysFile=$work/user.pub" -o StrictModes=no -o PasswordAuthentication=no
ssh="ssh -F /dev/null -i $work/user -o UserKnownHostsFile=$work/known_hosts -o BatchMode=yes"
# shellcheck disable=SC2086
eventually on h0 $ssh h1 true
run=("$twinrail" run -n 4 --hosts 'h0,h1' --ssh "$ssh")

forms "ssh: a job forms" "h0 h1" on h0 "${run[@]}" "$ranks" ring
fails "ssh: a remote panic ends the job" "^twinrail: rank 3 on h1 .*on purpose" on h0 "${run[@]}" "$ranks" fall 3 panic
fails "ssh: a remote kill ends the job" "^twinrail: rank 1 on h1 was killed" on h0 "${run[@]}" "$ranks" fall 1 kill
fails "ssh: a refused login is explained" "Permission denied" on h0 "$twinrail" run --hosts nobody@h1 --ssh "$ssh" true

awkward="it's \"a b\" \$HOME; *"
[[ $(echo input | "$testbed" exec h0 "$twinrail" run --hosts h1 --ssh "$ssh" sh -c 'echo "$(cat) $0"' "$awkward") == \
  "input $awkward" ]] || fail "ssh: input or arguments were changed"
echo "ok: ssh: input and arguments arrive intact"

both_remote_ranks_run() { (($(ranks_on h1 | wc -l) == 2)); }
for signal in INT KILL; do
  # As at a terminal, the signal goes to the command's whole process group, which includes ssh.
  "$testbed" exec h0 setsid "${run[@]}" sh -c '"$0" fall 0 wait; :' "$ranks" </dev/null &>"$work/job.log" &
  eventually both_remote_ranks_run
  kill "-$signal" -- "-$!"
  code=0 && wait $! 2>/dev/null || code=$?
  ((code == 128 + $(kill -l $signal))) || fail "ssh: SIG$signal gave exit code $code"
  eventually no_ranks
  echo "ok: ssh: SIG$signal leaves no rank on either host"
done

# With every link dead, nothing closes ssh's connection. The ranks on each side notice the silence.
vanish() {
  on h0 env TWINRAIL_PEER_TIMEOUT=2s "${run[@]}" "$ranks" fall 1 wait &
  eventually grep -q waiting "$work/job.log"
  for link in mgmt rail0 rail1; do "$testbed" cut "$link"; done
  wait $!
}
fails "ssh: a host that vanishes ends the job" "^twinrail: rank . on h1 did not answer" vanish
"$testbed" heal
