//! Error codes and their strings, including those that the program adds.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

use parking_lot::Mutex;

use super::Result;
use super::class::CLASSES;
use crate::arguments::{Pointer, Text};

/// `MPI_ERR_LASTCODE`.
const LAST_CODE: c_int = 0x3fff;
/// `MPI_MAX_ERROR_STRING`.
const MAX_STRING: usize = 512;

/// The value of the attribute `MPI_LASTUSEDCODE`.
static LAST_USED: AtomicI32 = AtomicI32::new(LAST_CODE);
/// The classes and codes that the program has added.
static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The code that this thread raised last, and the whole story.
    static LATEST: RefCell<(c_int, String)> = const { RefCell::new((-1, String::new())) };
}

struct Added {
    class: c_int,
    text: Vec<u8>,
}

/// Where the attribute `MPI_LASTUSEDCODE` points.
pub fn last_used_code() -> &'static AtomicI32 {
    &LAST_USED
}

/// The code's name in C.
pub fn name(code: c_int) -> String {
    CLASSES.get(code as usize).map_or_else(|| format!("error {code}"), |(name, _)| (*name).to_owned())
}

/// Makes `story` the string of `code` on this thread, until its next error.
pub fn remember(code: c_int, story: String) {
    // A call from an `atexit` function may find the thread's storage gone, and then gets the class's plain string.
    _ = LATEST.try_with(|latest| latest.replace((code, story)));
}

/// What `MPI_Error_string` says of a code.
pub fn string(code: c_int) -> Result<Vec<u8>> {
    let Some((name, meaning)) = CLASSES.get(code as usize) else { return added(code, |added| added.text.clone()) };
    let story = LATEST.try_with(|latest| Some(latest.borrow().clone()).filter(|latest| latest.0 == code));
    Ok(story.ok().flatten().map_or_else(|| format!("{name}: {meaning}"), |(_, story)| story).into_bytes())
}

fn class(code: c_int) -> Result<c_int> {
    if (code as usize) < CLASSES.len() { Ok(code) } else { added(code, |added| added.class) }
}

fn added<T>(code: c_int, action: impl FnOnce(&mut Added) -> T) -> Result<T> {
    ADDED.lock().get_mut(&code).map(action).ok_or_else(|| error!(ARG, "the program has not added the error {code}"))
}

/// Adds a code of `class`, or a new class.
fn add(class: Option<c_int>) -> c_int {
    let code = LAST_USED.fetch_add(1, Ordering::Relaxed) + 1;
    ADDED.lock().insert(code, Added { class: class.unwrap_or(code), text: Vec::new() });
    code
}

fn remove(code: c_int, is_class: bool) -> Result<()> {
    let kind = if is_class { "class" } else { "code" };
    ensure!(added(code, |added| added.class == code)? == is_class, ARG, "{code} is not an error {kind}");
    let mut all = ADDED.lock();
    ensure!(all.iter().all(|(&other, added)| other == code || added.class != code), ARG, "the class still has codes");
    all.remove(&code);
    Ok(())
}

export!(
    fn Error_class(code: c_int, result: Pointer<c_int>) {
        result.set(class(code)?)
    }

    fn Error_string(code: c_int, text: Text, len: Pointer<c_int>) {
        len.set_number(text.set_text(&string(code)?, MAX_STRING)?)
    }

    fn Add_error_class(class: Pointer<c_int>) {
        class.required()?.set(add(None))
    }

    fn Add_error_code(of: c_int, code: Pointer<c_int>) {
        ensure!(class(of)? == of, ARG, "{of} is not an error class");
        code.required()?.set(add(Some(of)))
    }

    fn Add_error_string(code: c_int, text: Text) {
        let text = text.text()?;
        ensure!(text.len() < MAX_STRING, ARG, "the string is longer than MPI_MAX_ERROR_STRING");
        added(code, |added| added.text = text.to_vec())
    }

    fn Remove_error_class(class: c_int) {
        remove(class, true)
    }

    fn Remove_error_code(code: c_int) {
        remove(code, false)
    }

    fn Remove_error_string(code: c_int) {
        added(code, |added| added.text.clear())
    }
);
