//! The points at which the model test makes storage fail, or a process die.

use std::io;

#[cfg(test)]
thread_local! {
    /// Asked at every point that this thread passes.
    pub static FAULT: std::cell::RefCell<Box<dyn FnMut() -> io::Result<()>>> =
        std::cell::RefCell::new(Box::new(|| Ok(())));
}

/// Runs one operation on storage. Under test it can fail before it has happened, and after.
pub fn step<T>(operation: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    #[cfg(test)]
    FAULT.with_borrow_mut(|fault| fault())?;
    let outcome = operation();
    #[cfg(test)]
    FAULT.with_borrow_mut(|fault| fault())?;
    outcome
}
