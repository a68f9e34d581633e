//! `twinrail trace`: where a traced run's time went.

mod page;
mod roots;
mod sequences;
mod summary;
#[cfg(test)]
mod tests;
mod waits;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use summary::Summary;
use twinrail::trace::{Trace, list_parts, parts_directory};

/// Show where a traced run's time went: who waited for whom, and why
///
/// Record a run with `twinrail run --trace FILE` or TWINRAIL_TRACE=FILE. If it was killed before it could write FILE,
/// this command first merges what its ranks left in FILE.parts.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The trace
    #[arg(required_unless_present = "html")]
    file: Option<PathBuf>,

    /// Also write a self-contained page, by default beside FILE with the extension .html
    #[arg(long, value_name = "PAGE")]
    html: Option<Option<PathBuf>>,
}

pub(crate) fn main(options: &Options) -> anyhow::Result<ExitCode> {
    let (file, html) = match (&options.file, &options.html) {
        (Some(file), html) => (file, html),
        // In `--html FILE`, the one name is the trace's.
        (None, html) => (html.iter().flatten().next().context("which trace? Name its FILE")?, &Some(None)),
    };
    let trace = load(file).with_context(|| format!("cannot read {}", file.display()))?;
    let summary = Summary::of(&trace);
    let mut text = summary.to_string();
    if let Some(page) = html {
        let page = page.clone().unwrap_or_else(|| file.with_extension("html"));
        let is_the_trace = fs::canonicalize(&page).is_ok_and(|page| fs::canonicalize(file).is_ok_and(|it| it == page));
        ensure!(!is_the_trace, "the page would replace the trace; give --html another name");
        let title = file.file_name().unwrap_or_default().to_string_lossy();
        let written = File::create(&page).and_then(|out| page::write(&title, &trace, &summary, out));
        written.with_context(|| format!("cannot write {}", page.display()))?;
        text += &format!("\nThe page is {}\n", page.display());
    }
    crate::answer(text)
}

fn load(file: &Path) -> anyhow::Result<Trace> {
    let directory = parts_directory(file);
    if file.exists() || !directory.is_dir() {
        return Ok(Trace::parse(&fs::read(file)?)?);
    }
    let parts = list_parts(&directory)?.into_iter().map(fs::read).collect::<io::Result<Vec<_>>>()?;
    let trace = Trace::merge(&parts).with_context(|| format!("merging {}", directory.display()))?;
    match trace.save(file) {
        Ok(()) => eprintln!("twinrail: merged {} into {}", directory.display(), file.display()),
        Err(error) => eprintln!("twinrail: cannot save the merged trace as {}: {error}", file.display()),
    }
    Ok(trace)
}

/// Everything that the command does with a file's bytes, for the fuzzer.
#[doc(hidden)]
pub fn examine(trace: &Trace) -> io::Result<String> {
    let summary = Summary::of(trace);
    page::write("", trace, &summary, io::sink())?;
    Ok(summary.to_string())
}
