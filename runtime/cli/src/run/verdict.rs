//! What the user is told of failures, and the job's exit code.

/// The failures so far, and which of them count.
#[derive(Default)]
pub struct Verdict {
    /// The exit code and message of the first failure that the job has not survived.
    first: Option<(i32, String)>,
    /// That failure ends the job, so later ones are only its consequences.
    fatal: bool,
    /// Output has followed its message.
    buried: bool,
    failures: usize,
    survived: usize,
}

impl Verdict {
    /// Records a failure, and says whether to show it.
    pub fn record(&mut self, code: i32, message: &str, fatal: bool) -> bool {
        if self.fatal {
            return false;
        }
        self.buried = self.first.is_some();
        self.first.get_or_insert_with(|| (code, message.into()));
        self.fatal = fatal;
        self.failures += 1;
        true
    }

    /// A rank printed something.
    pub fn output(&mut self) {
        self.buried = true;
    }

    /// The remaining ranks have all finalized, so a job that keeps going has survived its failures so far.
    pub fn finalized(&mut self) {
        if !self.fatal {
            (self.first, self.survived) = (None, self.failures);
        }
    }

    /// The exit code, and a last line to print.
    pub fn conclude(self) -> (u8, Option<String>) {
        let Some((code, message)) = self.first else {
            let ranks = if self.survived == 1 { "rank" } else { "ranks" };
            return (0, (self.survived > 0).then(|| format!("the job finished without {} {ranks}", self.survived)));
        };
        // A process's status has eight bits, and a failure must not be cut down to success.
        let status = if code as u8 == 0 { u8::from(code != 0) } else { code as u8 };
        let headline = message.lines().next().unwrap_or_default();
        (status, self.buried.then(|| format!("the job ended with code {status}; first, {headline}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_fatal_failure_is_shown_and_it_is_repeated_if_buried() {
        let mut verdict = Verdict::default();
        assert!(verdict.record(256, "rank 2 failed\nat length", true));
        assert!(!verdict.record(1, "rank 0 failed", true));
        verdict.output();
        verdict.finalized();
        assert_eq!(verdict.conclude(), (1, Some("the job ended with code 1; first, rank 2 failed".into())));
    }

    #[test]
    fn a_job_that_keeps_going_answers_only_for_failures_that_it_did_not_survive() {
        let code = |finalize: bool, late: Option<i32>| {
            let mut verdict = Verdict::default();
            assert!(verdict.record(137, "rank 1 was killed", false));
            finalize.then(|| verdict.finalized());
            late.map(|code| verdict.record(code, "rank 0 exited", false));
            verdict.conclude().0
        };
        assert_eq!([code(true, None), code(true, Some(3)), code(false, None), code(false, Some(3))], [0, 3, 137, 137]);
    }
}
