"""Several versions of one kind: conversion between them, and migration of what is stored."""
