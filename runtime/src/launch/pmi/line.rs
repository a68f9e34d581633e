//! One line of PMI-1's wire protocol.

/// A reply such as `cmd=get_result rc=0 msg=success value=00ff`. Fields come in any order, and servers add their own.
#[derive(Debug)]
pub struct Line(pub String);

impl Line {
    /// The value of the first field called `name`.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether this is the reply `command`, and reports no error.
    pub fn confirms(&self, command: &str) -> bool {
        self.field("cmd") == Some(command) && self.field("rc").is_none_or(|code| code == "0")
    }
}
