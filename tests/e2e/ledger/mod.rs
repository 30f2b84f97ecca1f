//! No build continues from the wrong state, whatever has gone wrong before it.

mod damage;
mod delivery;
mod doubts;
mod host;
mod order;
mod site;
mod upgrade;
