//! The subscriber that stands in while the program has none: warnings, or what `TWINRAIL_LOG` asks for.
//!
//! It is never made the global subscriber, so a program may install its own at any time.

use std::fmt::Debug;
use std::io::{self, IsTerminal};
use std::str::FromStr;
use std::sync::LazyLock;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::prelude::*;
use twinrail_actors::observer::ActorKind;

use super::trace;

/// Which events are logged. It reads from the text of `TWINRAIL_LOG`: items with commas between them.
///
/// | Item | Meaning |
/// |---|---|
/// | `debug` | This level and above. Without one it is `warn`, or `trace` if ranks or actors are named |
/// | `my_crate=info` | A level for one target |
/// | `rank=3`, `rank=0-7` | Only the events of these ranks |
/// | `actor=Endpoint` | Only the deliveries from or to these actors |
#[derive(Clone, Debug)]
pub struct LogFilter {
    targets: Targets,
    ranks: Vec<(u64, u64)>,
    actors: Vec<ActorKind>,
}

impl FromStr for LogFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut targets, mut ranks, mut actors, mut level) = (Targets::new(), Vec::new(), Vec::new(), None);
        let parse_level = |word: &str| {
            let advice = "use off, error, warn, info, debug or trace, TARGET=LEVEL, rank=N or actor=NAME";
            word.parse::<LevelFilter>().map_err(|_| format!("`{word}` is not a level; {advice}"))
        };
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            match item.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
                None => level = Some(parse_level(item)?),
                Some((key, value)) if key.eq_ignore_ascii_case("rank") => {
                    let (first, last) = value.split_once('-').unwrap_or((value, value));
                    let range = first.trim().parse().ok().zip(last.trim().parse().ok()).filter(|(a, b)| a <= b);
                    ranks.push(range.ok_or_else(|| format!("`{value}` is not a rank or a range such as 0-7"))?);
                }
                Some((key, value)) if key.eq_ignore_ascii_case("actor") => {
                    let known = ActorKind::ALL.into_iter().find(|actor| actor.name().eq_ignore_ascii_case(value));
                    let names = || ActorKind::ALL.map(ActorKind::name).join(", ");
                    actors.push(known.ok_or_else(|| format!("`{value}` is not one of the actors: {}", names()))?);
                }
                Some((target, value)) => targets = targets.with_target(target, parse_level(value)?),
            }
        }
        let implied = if ranks.is_empty() && actors.is_empty() { LevelFilter::WARN } else { LevelFilter::TRACE };
        Ok(Self { targets: targets.with_default(level.unwrap_or(implied)), ranks, actors })
    }
}

impl<S> Filter<S> for LogFilter {
    fn enabled(&self, metadata: &Metadata<'_>, context: &Context<'_, S>) -> bool {
        Filter::enabled(&self.targets, metadata, context)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        Filter::<S>::callsite_enabled(&self.targets, metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Filter::<S>::max_level_hint(&self.targets)
    }

    /// Warnings and errors pass whichever ranks and actors are chosen.
    fn event_enabled(&self, event: &Event<'_>, _: &Context<'_, S>) -> bool {
        let mut about = About { filter: self, rank: None, actor: None };
        event.record(&mut about);
        *event.metadata().level() <= LevelFilter::WARN
            || (self.ranks.is_empty() || about.rank != Some(false))
                && (self.actors.is_empty() || about.actor != Some(false))
    }
}

/// Whether an event's rank, and one of its actors, are among the chosen. `None` if it names none.
struct About<'a> {
    filter: &'a LogFilter,
    rank: Option<bool>,
    actor: Option<bool>,
}

impl Visit for About<'_> {
    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}

    fn record_u64(&mut self, field: &Field, value: u64) {
        if field.name() == "rank" {
            self.rank = Some(self.filter.ranks.iter().any(|&(first, last)| (first..=last).contains(&value)));
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if matches!(field.name(), "from" | "to") {
            *self.actor.get_or_insert(false) |= self.filter.actors.iter().any(|actor| actor.name() == value);
        }
    }
}

/// Sets the stand-in for a job that begins. A job without a filter leaves that of an earlier one in place.
pub(super) fn install(filter: Option<LogFilter>) {
    // This one stays alive. With a single subscriber, `tracing` would switch off callsites first reached outside it.
    static WARNINGS: LazyLock<Dispatch> = LazyLock::new(|| {
        let warnings = subscriber(None, false);
        twinrail_actors::log::set_stand_in(warnings.clone());
        warnings
    });
    LazyLock::force(&WARNINGS);
    if filter.is_some() {
        twinrail_actors::log::set_stand_in(subscriber(filter, false));
    }
}

/// A subscriber that logs, and records spans if the job is `traced`.
pub(super) fn subscriber(filter: Option<LogFilter>, traced: bool) -> Dispatch {
    let filter = filter.unwrap_or_else(|| "warn".parse().expect("it is a level"));
    let lines = tracing_subscriber::fmt::layer().with_ansi(io::stderr().is_terminal()).with_writer(|| StandardError);
    let logger = tracing_subscriber::registry().with(lines.with_filter(filter));
    if traced { logger.with(trace::layer()).into() } else { logger.into() }
}

struct StandardError;

impl io::Write for StandardError {
    /// `eprint!` is what `cargo test` captures, but it panics on a closed pipe.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        _ = std::panic::catch_unwind(|| eprint!("{}", String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_read_as_people_type_them() {
        let filter: LogFilter = " Rank = 2 , rank=4-6,, ACTOR=vfrag, my_crate=Info".parse().unwrap();
        assert_eq!((filter.ranks, filter.actors), (vec![(2, 2), (4, 6)], vec![ActorKind::Vfrag]));
        assert_eq!(filter.targets.default_level(), Some(LevelFilter::TRACE));
        assert!(!filter.targets.would_enable("my_crate", &tracing::Level::DEBUG));
        assert_eq!("a=debug".parse::<LogFilter>().unwrap().targets.default_level(), Some(LevelFilter::WARN));
    }

    #[test]
    fn mistakes_are_explained() {
        for (text, cause) in [("debgu", "not a level"), ("rank=7-2", "not a rank"), ("actor=Mailbox", "Matcher")] {
            assert!(text.parse::<LogFilter>().unwrap_err().contains(cause), "{text}");
        }
    }
}
