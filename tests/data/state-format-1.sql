PRAGMA application_id = 1145983827;
PRAGMA user_version = 1;
CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE claims (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE deleted_nodes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE counters (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO records VALUES
  ('["web.example.org","A",""]', '{"dnsName":"web.example.org","recordType":"A","targets":["192.0.2.1","192.0.2.9"],"recordTTL":30,"labels":{"resource":"ingress/default/shop"},"providerSpecific":[{"name":"webhook/tier","value":"gold"}]}'),
  ('["note.example.org","TXT","blue"]', '{"dnsName":"note.example.org","recordType":"TXT","targets":["\"kept\""],"setIdentifier":"blue"}');
INSERT INTO claims VALUES
  ('[["web.example.org","A",""],"ingress/default/shop"]', '{"dnsName":"web.example.org","recordType":"A","targets":["192.0.2.1","192.0.2.9"],"labels":{"resource":"ingress/default/shop"}}');
INSERT INTO deleted_nodes VALUES ('"192.0.2.9"', '"n9"'), ('"n9"', '"n9"');
INSERT INTO counters VALUES ('"serial"', '4294967296000'), ('"stored_sync"', '1');
