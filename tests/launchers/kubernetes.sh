# No cluster runs here. The manifest is checked against Kubernetes' schema, and its variables are given to four
# processes, of which rank 0 starts last and gets its name later still.

install python3-venv
python3 -m venv "$work/python"
"$work/python/bin/pip" install --quiet --disable-pip-version-check kubernetes-validate
"$work/python/bin/kubernetes-validate" --strict examples/cluster/kubernetes.yaml &>"$work/job.log" ||
  fail "kubernetes: the manifest does not fit the schema"
(($(grep -c '^INFO' "$work/job.log") == 2)) || fail "kubernetes: not every resource was checked"
echo "ok: kubernetes: the manifest fits the schema"

mapfile -t variables < <("$work/python/bin/python" -c '
import sys, yaml
_, job = yaml.safe_load_all(sys.stdin)
for variable in job["spec"]["template"]["spec"]["containers"][0]["env"]:
    print(variable["name"] + "=" + variable["value"].replace("/etc/twinrail", sys.argv[1]))
' "$work" <examples/cluster/kubernetes.yaml)

pods() {
  local pids=()
  for index in 3 2 1 0; do
    on "h$((index % 2))" env "${variables[@]}" "JOB_COMPLETION_INDEX=$index" "$ranks" ring &
    pids+=($!)
    sleep 0.3
  done
  echo '10.77.9.1 solver-0.solver' | tee -a "/etc/netns/$TESTBED"-h[01]/hosts >/dev/null
  for pid in "${pids[@]}"; do wait "$pid" || return; done
}
forms "kubernetes: the manifest's variables" "h0 h1" pods
