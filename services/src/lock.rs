use std::sync::{Mutex, MutexGuard, PoisonError};

/// For state that is valid after every statement, so that a poisoned lock is still usable.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
