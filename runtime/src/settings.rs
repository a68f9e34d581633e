//! Settings, and where they come from.
//!
//! A setting has its default, unless the TOML file that [`FILE_VARIABLE`] names gives it a value, unless its own
//! `TWINRAIL_*` variable does. A program can then change any of them before it starts a job:
//!
//! ```
//! let mut settings = twinrail::settings::load()?;
//! settings.peer_timeout = std::time::Duration::from_secs(5);
//! settings.set("eager_limit", "64KiB")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use toml::de::{DeTable, DeValue};
use twinrail_actors::ErrorKind;
pub use twinrail_actors::settings::{Backend, Encryption, Filter, Setting, Settings, TransportKind};

use crate::launch;

/// What every variable's name starts with.
pub const PREFIX: &str = "TWINRAIL_";
/// The variable that names a TOML file of settings.
pub const FILE_VARIABLE: &str = "TWINRAIL_SETTINGS";

/// The settings that this process's environment asks for.
pub fn load() -> Result<Settings, ErrorKind> {
    Loaded::from_variables(std::env::vars_os()).map(|loaded| loaded.settings)
}

/// The variable that holds the setting `name`.
pub fn variable(name: &str) -> String {
    format!("{PREFIX}{}", name.to_uppercase())
}

/// Where a setting got its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nobody set it.
    Default,
    /// A settings file.
    File {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1.
        line: usize,
    },
    /// The variable of this name.
    Variable(String),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Variable(name) => f.write_str(name),
        }
    }
}

/// Settings, with the origin of each.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The values.
    pub settings: Settings,
    origins: BTreeMap<&'static str, Origin>,
}

impl Loaded {
    /// Reads an environment, such as [`std::env::vars_os`], and the file that it names. An empty variable counts as
    /// unset. The error lists every mistake, one to a line.
    pub fn from_variables(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Self, ErrorKind> {
        let mut ours: BTreeMap<String, OsString> = variables
            .into_iter()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .filter(|(name, value)| name.starts_with(PREFIX) && !value.is_empty() && !belongs_elsewhere(name))
            .collect();
        let settings = Settings::default();
        let origins = settings.list().iter().map(|setting| (setting.name, Origin::Default)).collect();
        let mut loaded = Self { settings, origins };

        let mut mistakes = ours.remove(FILE_VARIABLE).map(|path| loaded.read_file(path.as_ref())).unwrap_or_default();
        mistakes.extend(ours.iter().filter_map(|(name, value)| loaded.read_variable(name, value).err()));
        if mistakes.is_empty() { Ok(loaded) } else { Err(ErrorKind::Settings(mistakes.join("\n").into())) }
    }

    /// Where the setting `name` got its value, if there is such a setting.
    pub fn origin(&self, name: &str) -> Option<&Origin> {
        self.origins.get(name)
    }

    /// The setting that `typed` spells, in any letter case and with hyphens or underscores.
    fn find(&self, typed: &str) -> Option<&'static str> {
        self.origins.get_key_value(typed.to_lowercase().replace('-', "_").as_str()).map(|(&name, _)| name)
    }

    fn read_variable(&mut self, name: &str, value: &OsString) -> Result<(), String> {
        // The value of an unknown variable is never shown, because it may be a job's key.
        let setting = self.find(&name[PREFIX.len()..]).ok_or_else(|| format!("{name}: {}", self.suggest(name)))?;
        let text = value.to_str().ok_or_else(|| format!("{name}: the value is not UTF-8"))?;
        self.settings.set(setting, text).map_err(|why| format!("{name}={text:?}: {why}"))?;
        self.origins.insert(setting, Origin::Variable(name.into()));
        Ok(())
    }

    /// What to say about a variable that nothing reads.
    fn suggest(&self, unknown: &str) -> String {
        let typed = unknown[PREFIX.len()..].to_uppercase();
        let likeness = |known: &String| {
            let known = &known[PREFIX.len()..];
            strsim::jaro_winkler(&typed, known) + f64::from(known.split('_').any(|word| word == typed))
        };
        let others = launch::VARIABLES.iter().chain([&FILE_VARIABLE]).map(|&name| name.to_owned());
        let known = self.origins.keys().map(|name| variable(name)).chain(others);
        match known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|nearest| likeness(nearest) > 0.8) {
            Some(nearest) => format!("there is no such setting; did you mean {nearest}?"),
            None => format!("there is no such setting; unset it, or name a file of settings in {FILE_VARIABLE}"),
        }
    }

    /// Takes the values of a file, and returns its mistakes.
    fn read_file(&mut self, path: &Path) -> Vec<String> {
        let text = match fs::read_to_string(path) {
            Ok(text) => text,
            Err(error) => return vec![format!("cannot read {}, which {FILE_VARIABLE} names: {error}", path.display())],
        };
        let at = |offset: usize| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            Origin::File { path: path.into(), line }
        };
        let mut entries = match DeTable::parse(&text) {
            Ok(table) => Vec::from_iter(table.into_inner()),
            Err(error) => {
                let origin = at(error.span().map_or(0, |span| span.start));
                return vec![format!("{origin}: {}; a line looks like `peer_timeout = \"30s\"`", error.message())];
            }
        };
        entries.sort_by_key(|(key, _)| key.span().start);
        let mistakes = entries.iter().filter_map(|(key, value)| {
            let (name, origin) = (key.get_ref(), at(key.span().start));
            self.read_entry(name, value.get_ref(), &origin).err().map(|why| format!("{origin}: {name}: {why}"))
        });
        mistakes.take(MOST_MISTAKES).collect()
    }

    fn read_entry(&mut self, name: &str, value: &DeValue, origin: &Origin) -> Result<(), String> {
        self.settings.set(name, &as_text(value)?)?;
        match self.find(name).and_then(|setting| self.origins.insert(setting, origin.clone())) {
            Some(earlier @ Origin::File { .. }) => Err(format!("already set at {earlier}")),
            _ => Ok(()),
        }
    }
}

/// More mistakes than this in a file mean that it is not a file of settings.
const MOST_MISTAKES: usize = 20;

/// Whether a variable with our prefix is someone else's: a launcher's, one that describes an installation (as
/// environment modules and container images set), or one that Kubernetes derives from a service's name.
fn belongs_elsewhere(name: &str) -> bool {
    launch::VARIABLES.contains(&name)
        || matches!(&name[PREFIX.len()..], "BIN" | "DIR" | "HOME" | "INCLUDE" | "LIB" | "ROOT" | "VERSION")
        || name.ends_with("_SERVICE_HOST")
        || name.split('_').any(|word| word == "PORT")
}

/// A TOML value as it would stand in a variable.
fn as_text(value: &DeValue) -> Result<String, String> {
    Ok(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_err(|_| "the number is too large".to_owned())?
            .to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| as_text(item.get_ref())).collect::<Result<Vec<_>, _>>()?.join(",")
        }
        DeValue::Table(_) => return Err("settings stand at the top of the file, outside any [table]".into()),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn load(variables: &[(&str, &str)]) -> Result<Loaded, String> {
        Loaded::from_variables(variables.iter().map(|&(name, value)| (name.into(), value.into())))
            .map_err(|error| error.to_string())
    }

    fn load_file(contents: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Loaded, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, contents).unwrap();
        load(&[variables, &[(FILE_VARIABLE, file.path().to_str().unwrap())]].concat())
    }

    #[test]
    fn a_variable_beats_the_file_and_the_file_beats_the_default() {
        let file = "eager_limit = \"64KiB\"\n\npeer_timeout = \"5s\"\n";
        let loaded = load_file(file, &[("TWINRAIL_EAGER_LIMIT", "1KiB"), ("TWINRAIL_PEER_TIMEOUT", "")]).unwrap();
        assert_eq!((loaded.settings.eager_limit, loaded.settings.peer_timeout), (1024, Duration::from_secs(5)));
        assert_eq!(loaded.origin("eager_limit"), Some(&Origin::Variable("TWINRAIL_EAGER_LIMIT".into())));
        assert!(matches!(loaded.origin("peer_timeout"), Some(Origin::File { line: 3, .. })));
        assert_eq!(loaded.origin("spin"), Some(&Origin::Default));
    }

    #[test]
    fn a_file_reads_as_people_save_it() {
        let file = "\u{feff}# Ours\r\n\r\nEager-Limit = 0x1_000 # bytes\r\nSTRICT = true\r\ntransports = ['UDP']";
        let Loaded { settings, .. } = load_file(file, &[]).unwrap();
        assert_eq!((settings.eager_limit, settings.strict), (4096, true));
        assert_eq!(settings.transports, [TransportKind::Udp]);
    }

    #[test]
    fn a_mistake_in_a_file_names_its_line() {
        for (file, expected) in [
            ("\npeer_timout = '1s'", ":2: peer_timout: there is no such setting; did you mean `peer_timeout`?"),
            ("peer_timeout = 30", ":1: peer_timeout: expected a time with its unit"),
            ("\n\npeer_timeout = 30s", ":3: "),
            ("[twinrail]\nstrict = true", ":1: twinrail: settings stand at the top"),
            ("strict = true\nStrict = false", ":2: Strict: already set at"),
        ] {
            let error = load_file(file, &[]).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
        assert!(load_file([0xff, 0xfe, b's', 0], &[]).unwrap_err().contains("UTF-8"));
        assert!(load(&[(FILE_VARIABLE, "no/such.toml")]).unwrap_err().contains("cannot read no/such.toml"));
    }

    #[test]
    fn every_mistaken_variable_is_reported_with_a_suggestion() {
        let variables = [("TWINRAIL_PEER_TIMOUT", "1s"), ("TWINRAIL_JOBKEY", "secret"), ("TWINRAIL_SPIN", "fast")];
        let error = load(&variables).unwrap_err();
        assert!(error.contains("did you mean TWINRAIL_PEER_TIMEOUT?"), "{error}");
        assert!(error.contains("did you mean TWINRAIL_JOB_KEY?") && !error.contains("secret"), "{error}");
        assert!(error.contains("TWINRAIL_SPIN=\"fast\": expected a time"), "{error}");
    }

    #[test]
    fn variables_of_other_tools_are_left_alone() {
        let names = ["TWINRAIL_RANK", "TWINRAIL_BIN", "TWINRAIL_JOB_SERVICE_HOST", "TWINRAIL_PORT_80_TCP", "PATH"];
        assert_eq!(load(&names.map(|name| (name, "1"))).unwrap().settings, Settings::default());
        assert!(Settings::default().list().iter().all(|setting| !belongs_elsewhere(&variable(setting.name))));
    }
}
