//! The tasks, run as a user runs them.

#![cfg(test)]

mod docs;
mod tools;
