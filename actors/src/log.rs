//! Events for `tracing` that are not lost while the program has no subscriber.

use std::sync::{PoisonError, RwLock};

#[doc(hidden)]
pub use tracing;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, dispatcher};

static STAND_IN: RwLock<Option<Dispatch>> = RwLock::new(None);

/// Sets who gets the events of [`log!`](crate::log!) on threads that have no subscriber.
pub fn set_stand_in(subscriber: Dispatch) {
    *STAND_IN.write().unwrap_or_else(PoisonError::into_inner) = Some(subscriber);
}

/// Whether events on this thread reach a subscriber.
pub fn has_subscriber() -> bool {
    dispatcher::get_default(|current| !current.is::<NoSubscriber>())
}

#[doc(hidden)]
pub fn with_subscriber(emit: impl FnOnce()) {
    let stand_in = || STAND_IN.read().unwrap_or_else(PoisonError::into_inner).clone();
    match (!has_subscriber()).then(stand_in).flatten() {
        Some(stand_in) => dispatcher::with_default(&stand_in, emit),
        None => emit(),
    }
}

/// Like `tracing::event!`, with the level's name first, but the event goes to the stand-in if there is no subscriber.
#[macro_export]
macro_rules! log {
    ($level:ident, target: $target:expr, $($fields:tt)+) => {
        if $crate::log::tracing::level_enabled!($crate::log::tracing::Level::$level) {
            $crate::log::with_subscriber(|| {
                $crate::log::tracing::event!(target: $target, $crate::log::tracing::Level::$level, $($fields)+)
            });
        }
    };
    ($level:ident, $($fields:tt)+) => {
        $crate::log!($level, target: module_path!(), $($fields)+)
    };
}
