//! A progress bar on standard error, if that is a terminal.

use std::io::{IsTerminal, Write, stderr};

const CELLS: u128 = 20;

/// The bar is erased when this is dropped.
pub struct Progress {
    is_shown: bool,
}

impl Progress {
    pub fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self { is_shown: stderr().is_terminal() && !is_dumb }
    }

    pub fn draw(&self, step: &str, done: u128, total: u128, remark: &str) {
        let filled = (done * CELLS).checked_div(total).unwrap_or(0);
        let bar: String = (0..CELLS).map(|cell| if cell < filled { '#' } else { '-' }).collect();
        self.replace(&format!("{step:<11} [{bar}] {remark}"));
    }

    pub fn erase(&self) {
        self.replace("");
    }

    fn replace(&self, line: &str) {
        if self.is_shown {
            // With wrapping off for the moment, a narrow terminal keeps it on one line.
            _ = stderr().write_all(format!("\r\x1b[?7l{line}\x1b[K\x1b[?7h").as_bytes());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}
