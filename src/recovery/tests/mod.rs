//! Tests of the ledger. `model` runs the model test, whose parts are most of the other files.

mod events;
mod migration;
mod model;
mod oracle;
mod play;
mod rules;
mod states;
mod storage;
mod world;
