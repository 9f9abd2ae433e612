//! A kit for testing code that uses backstay, with no key and no network.
