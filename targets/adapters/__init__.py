"""The adapters that come with rollcheck. Each runs in the process under test."""
