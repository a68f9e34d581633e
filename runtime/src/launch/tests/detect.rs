use super::super::detect::Route;
use super::*;

fn place(variables: &str) -> (usize, usize, &'static str) {
    let Launcher { rank, size, route } = detect_in(variables).unwrap().unwrap();
    let route = match route {
        Route::Run(_) => "run",
        Route::Pmi { .. } => "pmi",
        Route::Meet(_) => "meet",
        Route::Alone => "alone",
    };
    (rank, size, route)
}

const NUMBERED: [&str; 7] = [
    "TWINRAIL_RANK=2 TWINRAIL_SIZE=4",
    "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=2",
    "SLURM_PROCID=2 SLURM_NTASKS=4",
    "SLURM_PROCID=2 SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=4",
    "RANK=2 WORLD_SIZE=4 SLURM_PROCID=0 SLURM_NTASKS=1",
    "RANK=2 WORLD_SIZE=4 PMI_FD=9 PMI_RANK=0 PMI_SIZE=1",
    "JOB_COMPLETION_INDEX=2 TWINRAIL_SIZE=4",
];

#[test]
fn the_innermost_launcher_numbers_the_process() {
    for variables in NUMBERED {
        assert_eq!(place(&format!("{variables} TWINRAIL_MEET=node0:7700 {KEY}")), (2, 4, "meet"), "{variables}");
    }
    assert_eq!(place("PMI_FD=9 PMI_RANK=2 PMI_SIZE=4 SLURM_PROCID=0 SLURM_NTASKS=2"), (2, 4, "pmi"));
    assert_eq!(place("PMI_FD=9 PMI_RANK=2 PMI_SIZE=4 RANK=2 WORLD_SIZE=4"), (2, 4, "pmi"));
    assert_eq!(place("TWINRAIL_LAUNCHER=/s TWINRAIL_RANK=2 TWINRAIL_SIZE=4 PMI_FD=9"), (2, 4, "run"));
    assert_eq!(place("SLURM_PROCID=0 SLURM_NTASKS=1"), (0, 1, "alone"));
}

#[test]
fn a_process_runs_on_its_own_only_if_no_launcher_numbered_it_or_it_is_told_to() {
    for variables in ["", "RANK=3", "SLURM_NTASKS=4", "TWINRAIL_LAUNCHER=None SLURM_PROCID=2 SLURM_NTASKS=4"] {
        assert!(detect_in(variables).unwrap().is_none(), "{variables}");
    }
}

#[test]
fn a_launcher_that_lacks_something_says_what_to_set() {
    for variables in NUMBERED {
        assert_error(detect_in(variables), "set TWINRAIL_MEET");
        assert_error(detect_in(&format!("{variables} TWINRAIL_MEET=node0:7700")), "set TWINRAIL_JOB_KEY");
    }
    for (variables, advice) in [
        ("SLURM_PROCID=0 SLURM_NTASKS=4", "srun --mpi=pmi2"),
        ("JOB_COMPLETION_INDEX=0", "set TWINRAIL_SIZE"),
        ("TWINRAIL_MEET=node0:7700", "set TWINRAIL_RANK"),
        ("TWINRAIL_RANK=4 TWINRAIL_SIZE=4", "ranks count from 0"),
        ("TWINRAIL_RANK=one TWINRAIL_SIZE=4", "`one`, not a whole number"),
        ("TWINRAIL_RANK=0 TWINRAIL_SIZE=9999999999", "at most 1048576"),
        ("TWINRAIL_RANK=0 TWINRAIL_SIZE=2 TWINRAIL_MEET=node0", "a port"),
        ("TWINRAIL_RANK=0 TWINRAIL_SIZE=2 TWINRAIL_MEET=a:1 TWINRAIL_JOB_KEY=short", "needs at least 16"),
        ("TWINRAIL_RANK=0 TWINRAIL_SIZE=2 TWINRAIL_MEET=a:1 TWINRAIL_JOB_KEY_FILE=/no/key", "cannot read"),
    ] {
        assert_error(detect_in(variables), advice);
    }
}

#[test]
fn a_key_file_from_any_editor_holds_the_same_key() {
    let route = |key: &str| detect_in(&format!("{} TWINRAIL_MEET=a:1 {key}", NUMBERED[0])).unwrap().unwrap().route;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}0123456789abcdef\r\n").unwrap();
    assert!(route(&format!("TWINRAIL_JOB_KEY_FILE={}", file.path().display())) == route(KEY));
    assert!(route("TWINRAIL_JOB_KEY=fedcba9876543210") != route(KEY));
}
