//! Recording the program's own `tracing` spans.

use std::cell::RefCell;
use std::fmt::{Debug, Display, Write};

use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Subscriber, span};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::Recorder;
use super::store::shorten;

thread_local! {
    /// The rank whose task this thread is running.
    static RUNNING: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

/// The rank that this process is, if it is one.
static SOLE: Mutex<Option<Recorder>> = Mutex::new(None);

/// A layer that puts the program's spans, of level `DEBUG` and above, into its job's trace.
///
/// Only a program with a subscriber of its own needs it, or one that joins its job with [`init`](crate::init). It does
/// nothing while no trace is recorded.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(tracing_subscriber::fmt::layer()).with(twinrail::trace::layer()).init();
/// ```
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    // Leaving TRACE off keeps deliveries from being offered to the subscriber.
    let spans = filter_fn(|metadata| metadata.is_span() && *metadata.level() <= LevelFilter::DEBUG);
    Spans.with_filter(spans.with_max_level_hint(LevelFilter::DEBUG))
}

impl Recorder {
    /// Gives this rank the spans that `work` opens.
    pub fn claim_spans<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Recorder>);
        impl Drop for Restore {
            fn drop(&mut self) {
                RUNNING.set(self.0.take());
            }
        }
        let _restore = Restore(RUNNING.replace(Some(self.clone())));
        work()
    }

    /// Gives this rank the spans that no other claims.
    pub fn claim_other_spans(&self) {
        *SOLE.lock() = Some(self.clone());
    }
}

struct Spans;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let inherited = || span.parent()?.extensions().get::<Recorder>().cloned();
        if let Some(recorder) = RUNNING.with_borrow(Clone::clone).or_else(inherited).or_else(|| SOLE.lock().clone()) {
            let mut fields = Fields::default();
            attributes.record(&mut fields);
            recorder.open_span(id.into_u64(), attributes.metadata(), shorten(fields.0.trim_end()));
            span.extensions_mut().replace(recorder);
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if let Some(recorder) = context.span(&id).and_then(|span| span.extensions_mut().remove::<Recorder>()) {
            recorder.close_span(id.into_u64());
        }
    }
}

#[derive(Default)]
struct Fields(String);

impl Fields {
    fn add(&mut self, field: &Field, value: impl Display) {
        _ = write!(self.0, "{field}={value} ");
    }
}

impl Visit for Fields {
    /// `#[instrument]` hands over every argument this way, buffers included, and a trace holds no payload.
    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, shorten(value));
    }
}
