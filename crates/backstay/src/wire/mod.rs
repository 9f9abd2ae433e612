//! The protocols: requests to bytes, and bytes to events and errors. No I/O.
