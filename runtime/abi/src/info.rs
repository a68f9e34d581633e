//! Info objects: keys and values, in the order in which they were first set.

use std::env;
use std::ffi::c_int;
use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use twinrail::Comm;

use crate::arguments::{Pointer, Text, natural};
use crate::environment;
use crate::error::{Class, Result};
use crate::handle::{Handle, Kind, Shared, Table};

/// `MPI_MAX_INFO_KEY`, which counts the terminator.
const MAX_KEY: usize = 256;
/// `MPI_MAX_INFO_VAL`.
const MAX_VALUE: usize = 1024;
/// `MPI_INFO_ENV`.
const ENV: usize = 0x131;

#[derive(Default)]
pub struct Info(Mutex<Vec<(Vec<u8>, Vec<u8>)>>);

impl Kind for Info {
    const NULL: usize = 0x130;
    const CLASS: Class = Class::INFO;
    const NAME: &str = "info object";
}

impl Shared for Info {
    fn table() -> &'static Mutex<Table<Self, Arc<Self>>> {
        static TABLE: Mutex<Table<Info, Arc<Info>>> = Mutex::new(Table::new());
        &TABLE
    }

    fn predefined(handle: usize) -> Option<&'static Arc<Self>> {
        static ENVIRONMENT: LazyLock<Arc<Info>> =
            LazyLock::new(|| Arc::new(Info::environment(environment::world().map(Comm::size))));
        (handle == ENV).then(|| &*ENVIRONMENT)
    }
}

impl<V: Into<Vec<u8>>> FromIterator<(&'static str, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (&'static str, V)>>(entries: I) -> Self {
        Self(Mutex::new(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect()))
    }
}

impl Info {
    /// How this process was started.
    fn environment(ranks: Option<usize>) -> Self {
        let mut arguments = env::args_os().map(OsStringExt::into_vec);
        let entries = [
            ("command", arguments.next()),
            ("argv", Some(arguments.collect::<Vec<_>>().join(&b' '))),
            ("maxprocs", ranks.map(|ranks| ranks.to_string().into_bytes())),
            ("host", Some(environment::host_name())),
            ("arch", Some(env::consts::ARCH.into())),
            ("wdir", env::current_dir().ok().map(|folder| folder.into_os_string().into_vec())),
        ];
        let fits = |value: &Vec<u8>| (1..MAX_VALUE).contains(&value.len());
        entries.into_iter().filter_map(|(key, value)| Some((key, value.filter(fits)?))).collect()
    }

    fn value(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.0.lock().iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone())
    }
}

impl Handle<Info> {
    /// One of an argument's hints. The argument may be null.
    pub fn hint(self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(if self == Self::NULL { None } else { self.get()?.value(key.as_bytes()) })
    }

    /// Checks an argument of hints on which the library does not act.
    pub fn ignore_hints(self) -> Result<()> {
        self.hint("").map(drop)
    }
}

fn checked(key: &Text) -> Result<&[u8]> {
    ensure!(!key.is_null(), INFO_KEY, "the key is null");
    let key = key.text()?;
    ensure!((1..MAX_KEY).contains(&key.len()), INFO_KEY, "a key has 1 to {} bytes, not {}", MAX_KEY - 1, key.len());
    Ok(key)
}

export!(
    fn Info_create(info: Pointer<Handle<Info>>) {
        info.create(Info::default())
    }

    fn Info_create_env(_argc: c_int, _argv: usize, info: Pointer<Handle<Info>>) {
        // It is the same before and after `MPI_Init`, so it lacks the size of the job.
        info.create(Info::environment(None))
    }

    fn Info_dup(info: Handle<Info>, copy: Pointer<Handle<Info>>) {
        copy.create(Info(Mutex::new(info.get()?.0.lock().clone())))
    }

    fn Info_free(info: Pointer<Handle<Info>>) {
        info.free()
    }

    fn Info_set(info: Handle<Info>, key: Text, value: Text) {
        let (info, key, value) = (info.get()?, checked(&key)?, value.text()?.to_vec());
        ensure!(value.len() <= MAX_VALUE, INFO_VALUE, "a value has at most {MAX_VALUE} bytes, not {}", value.len());
        let mut entries = info.0.lock();
        match entries.iter_mut().find(|entry| entry.0 == key) {
            Some(entry) => entry.1 = value,
            None => entries.push((key.to_vec(), value)),
        }
        Ok(())
    }

    fn Info_delete(info: Handle<Info>, key: Text) {
        let (info, key) = (info.get()?, checked(&key)?);
        let removed = info.0.lock().extract_if(.., |entry| entry.0 == key).count();
        ensure!(removed > 0, INFO_NOKEY, "there is no key \"{}\"", key.escape_ascii());
        Ok(())
    }

    fn Info_get(info: Handle<Info>, key: Text, longest: c_int, value: Text, found: Pointer<c_int>) {
        let (text, capacity) = (info.get()?.value(checked(&key)?), natural(longest, "the value's length")? + 1);
        found.set_flag(text.is_some())?;
        text.map_or(Ok(()), |text| value.set_text(&text, capacity).map(drop))
    }

    fn Info_get_string(info: Handle<Info>, key: Text, capacity: Pointer<c_int>, value: Text, found: Pointer<c_int>) {
        let (text, room) = (info.get()?.value(checked(&key)?), natural(capacity.get()?, "the buffer's length")?);
        found.set_flag(text.is_some())?;
        let Some(text) = text else { return Ok(()) };
        if room > 0 {
            value.set_text(&text, room)?;
        }
        capacity.set_number(text.len() + 1)
    }

    fn Info_get_valuelen(info: Handle<Info>, key: Text, len: Pointer<c_int>, found: Pointer<c_int>) {
        let text = info.get()?.value(checked(&key)?);
        found.set_flag(text.is_some())?;
        text.map_or(Ok(()), |text| len.set_number(text.len()))
    }

    fn Info_get_nkeys(info: Handle<Info>, count: Pointer<c_int>) {
        count.set_number(info.get()?.0.lock().len())
    }

    fn Info_get_nthkey(info: Handle<Info>, index: c_int, key: Text) {
        let entry = info.get()?.0.lock().get(index as usize).cloned();
        key.set_text(&entry.ok_or_else(|| error!(ARG, "there is no key number {index}"))?.0, MAX_KEY).map(drop)
    }
);
