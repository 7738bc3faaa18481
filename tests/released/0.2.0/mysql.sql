/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!50503 SET NAMES utf8mb4 */;
/*!40103 SET @OLD_TIME_ZONE=@@TIME_ZONE */;
/*!40103 SET TIME_ZONE='+00:00' */;
/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 */;
/*!40014 SET @OLD_FOREIGN_KEY_CHECKS=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
/*!40111 SET @OLD_SQL_NOTES=@@SQL_NOTES, SQL_NOTES=0 */;
DROP TABLE IF EXISTS `effect`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `effect` (
  `seq` bigint NOT NULL AUTO_INCREMENT,
  `what` text COLLATE utf8mb4_unicode_ci NOT NULL,
  PRIMARY KEY (`seq`)
) ENGINE=InnoDB AUTO_INCREMENT=16 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `effect` WRITE;
/*!40000 ALTER TABLE `effect` DISABLE KEYS */;
INSERT INTO `effect` VALUES (1,'done/1');
INSERT INTO `effect` VALUES (3,'discarded/1 FAIL: discarded/1 is invalid');
INSERT INTO `effect` VALUES (5,'erased/1 FAIL: erased/1 is invalid');
INSERT INTO `effect` VALUES (7,'marked/1 FAIL: <!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>');
INSERT INTO `effect` VALUES (12,'? FAIL: cannot decode the record: expected ident at line 1 column 2');
/*!40000 ALTER TABLE `effect` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_alert`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_alert` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `kind` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `topic` text COLLATE utf8mb4_0900_bin NOT NULL,
  `message_id` varchar(255) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `message_key` longblob,
  `row_id` bigint DEFAULT NULL,
  `detail` text COLLATE utf8mb4_0900_bin NOT NULL,
  `sent_to` text COLLATE utf8mb4_0900_bin NOT NULL DEFAULT (_utf8mb4''),
  `created_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `due_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `delivered_at` datetime(6) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `oncebox_alert_undelivered` (`delivered_at`,`due_at`)
) ENGINE=InnoDB AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_alert` WRITE;
/*!40000 ALTER TABLE `oncebox_alert` DISABLE KEYS */;
INSERT INTO `oncebox_alert` VALUES (1,'dead-letter','released_0_2_0_mysql','released_0_2_0_mysql-steps','discarded/1',0x646973636172646564,1,'discarded/1 is invalid','','2027-01-02 12:26:42.174336','2027-01-02 12:27:18.054381','2027-01-02 12:26:43.056930');
INSERT INTO `oncebox_alert` VALUES (2,'dead-letter','released_0_2_0_mysql','released_0_2_0_mysql-steps','erased/1',NULL,2,'erased','','2027-01-02 12:26:42.201232','2027-01-02 12:27:18.054381','2027-01-02 12:26:43.056930');
INSERT INTO `oncebox_alert` VALUES (3,'dead-letter','released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/1',0x6D61726B6564,3,'<!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>','','2027-01-02 12:26:42.232101','2027-01-02 12:27:18.054381','2027-01-02 12:26:43.056930');
INSERT INTO `oncebox_alert` VALUES (5,'unmarked-dead-letter','released_0_2_0_mysql','released_0_2_0_mysql-steps','unreadable/1',0x756E7265616461626C65,5,'cannot decode the record: expected ident at line 1 column 2 (not marked: the event cannot be read)','','2027-01-02 12:26:42.304835','2027-01-02 12:27:18.054381',NULL);
/*!40000 ALTER TABLE `oncebox_alert` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_audit`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_audit` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `created_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `actor` text COLLATE utf8mb4_0900_bin NOT NULL,
  `action` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `selection` text COLLATE utf8mb4_0900_bin NOT NULL,
  `changed` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=5 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_audit` WRITE;
/*!40000 ALTER TABLE `oncebox_audit` DISABLE KEYS */;
INSERT INTO `oncebox_audit` VALUES (1,'2027-01-02 12:26:43.097121','ada','dead-letters discard','message-id=discarded/1',1);
INSERT INTO `oncebox_audit` VALUES (2,'2027-01-02 12:26:43.227667','ada','forget','key-sha256=1dd9fb612aac31eccdb1690a1ce14107cc79e9c70e2fc1485bf238b026c4f8dc',7);
INSERT INTO `oncebox_audit` VALUES (3,'2027-01-02 12:26:43.362192','ada','outbox replay','message-id=done/1',1);
INSERT INTO `oncebox_audit` VALUES (4,'2027-01-02 12:26:43.993593','ada','pause','consumer=released_0_2_0_mysql',1);
/*!40000 ALTER TABLE `oncebox_audit` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_dead_letter`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_dead_letter` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `message_id` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `kafka_partition` int NOT NULL,
  `kafka_offset` bigint NOT NULL,
  `kafka_timestamp` bigint DEFAULT NULL,
  `message_key` longblob,
  `payload` longblob,
  `headers` json NOT NULL,
  `cause` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `error` text COLLATE utf8mb4_0900_bin NOT NULL,
  `attempts` int NOT NULL,
  `marked` tinyint(1) NOT NULL,
  `mark_error` text COLLATE utf8mb4_0900_bin,
  `pattern` varchar(200) COLLATE utf8mb4_0900_bin NOT NULL,
  `key_id` binary(32) NOT NULL,
  `queue_seq` bigint DEFAULT NULL,
  `erased` tinyint(1) NOT NULL DEFAULT '0',
  `created_at` datetime(6) DEFAULT (utc_timestamp(6)),
  PRIMARY KEY (`id`),
  UNIQUE KEY `consumer` (`consumer`,`topic`,`message_id`)
) ENGINE=InnoDB AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_dead_letter` WRITE;
/*!40000 ALTER TABLE `oncebox_dead_letter` DISABLE KEYS */;
INSERT INTO `oncebox_dead_letter` VALUES (2,'released_0_2_0_mysql','released_0_2_0_mysql-steps','erased/1',0,2,1798892802180,NULL,NULL,'[]','permanent','erased',1,1,NULL,'erased',0x0000000000000000000000000000000000000000000000000000000000000000,NULL,1,'2027-01-02 12:26:42.199269');
INSERT INTO `oncebox_dead_letter` VALUES (3,'released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/1',0,3,1798892802211,0x6D61726B6564,0x7B226E616D65223A226D61726B65642F31222C22736372697074223A22686F7374696C65227D,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"marked/1\"], [\"oncebox-enqueued-at\", \"1798892802209\"]]','permanent','<!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>',1,1,NULL,'<!channel> & …: … <img src=x onerror=…',0xD56BCA34F229779C53487491FACC88FC80BA8C9362916624D42E468DD94D35B6,3,0,'2027-01-02 12:26:42.229976');
INSERT INTO `oncebox_dead_letter` VALUES (5,'released_0_2_0_mysql','released_0_2_0_mysql-steps','unreadable/1',0,8,1798892802241,0x756E7265616461626C65,0x6E6F204A534F4E,'[[\"id\", \"unreadable/1\"], [\"oncebox-enqueued-at\", \"1798892802239\"]]','undecodable','cannot decode the record: expected ident at line 1 column 2',0,0,'the event cannot be read','cannot decode the record: expected ident at line … column …',0x73013086801022BC4D0F2108E24FD27F7C13D87D59F75340BA2E74A0634C9F66,8,0,'2027-01-02 12:26:42.301748');
/*!40000 ALTER TABLE `oncebox_dead_letter` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_history`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_history` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `created_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `kind` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `message_id` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `message_key` longblob,
  `actor` text COLLATE utf8mb4_0900_bin,
  `detail` text COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`id`),
  KEY `oncebox_history_message` (`message_id`),
  KEY `oncebox_history_key` (`message_key`(200))
) ENGINE=InnoDB AUTO_INCREMENT=25 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_history` WRITE;
/*!40000 ALTER TABLE `oncebox_history` DISABLE KEYS */;
INSERT INTO `oncebox_history` VALUES (1,'2027-01-02 12:26:42.157158','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','discarded/1',0x646973636172646564,NULL,'failure 1: discarded/1 is invalid; sent to released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt');
INSERT INTO `oncebox_history` VALUES (2,'2027-01-02 12:26:42.172541','dead-letter','released_0_2_0_mysql','released_0_2_0_mysql-steps','discarded/1',0x646973636172646564,NULL,'dead letter 1 (permanent): discarded/1 is invalid');
INSERT INTO `oncebox_history` VALUES (3,'2027-01-02 12:26:42.173449','marked','released_0_2_0_mysql','released_0_2_0_mysql-steps','discarded/1',0x646973636172646564,NULL,'the DLT handler has committed: the business record is marked FAIL');
INSERT INTO `oncebox_history` VALUES (4,'2027-01-02 12:26:42.186387','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','erased/1',NULL,NULL,'erased');
INSERT INTO `oncebox_history` VALUES (5,'2027-01-02 12:26:42.200288','dead-letter','released_0_2_0_mysql','released_0_2_0_mysql-steps','erased/1',NULL,NULL,'erased');
INSERT INTO `oncebox_history` VALUES (6,'2027-01-02 12:26:42.200933','marked','released_0_2_0_mysql','released_0_2_0_mysql-steps','erased/1',NULL,NULL,'erased');
INSERT INTO `oncebox_history` VALUES (7,'2027-01-02 12:26:42.217771','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/1',0x6D61726B6564,NULL,'failure 1: <!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>; sent to released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt');
INSERT INTO `oncebox_history` VALUES (8,'2027-01-02 12:26:42.230985','dead-letter','released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/1',0x6D61726B6564,NULL,'dead letter 3 (permanent): <!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>');
INSERT INTO `oncebox_history` VALUES (9,'2027-01-02 12:26:42.231567','marked','released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/1',0x6D61726B6564,NULL,'the DLT handler has committed: the business record is marked FAIL');
INSERT INTO `oncebox_history` VALUES (10,'2027-01-02 12:26:42.258349','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','retrying/1',0x7265747279696E67,NULL,'failure 1: retrying/1 is broken; sent to released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-0');
INSERT INTO `oncebox_history` VALUES (11,'2027-01-02 12:26:42.270482','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','taken/1',0x74616B656E,NULL,'failure 1: taken/1 is broken; sent to released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-0');
INSERT INTO `oncebox_history` VALUES (12,'2027-01-02 12:26:42.270490','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','unmarkable/1',0x756E6D61726B61626C65,NULL,'failure 1: unmarkable/1 is invalid; sent to released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt');
INSERT INTO `oncebox_history` VALUES (13,'2027-01-02 12:26:42.273100','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','unreadable/1',0x756E7265616461626C65,NULL,'cannot decode the record: expected ident at line 1 column 2; sent to released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt');
INSERT INTO `oncebox_history` VALUES (16,'2027-01-02 12:26:42.303887','dead-letter','released_0_2_0_mysql','released_0_2_0_mysql-steps','unreadable/1',0x756E7265616461626C65,NULL,'dead letter 5 (undecodable): cannot decode the record: expected ident at line 1 column 2; not marked: the event cannot be read');
INSERT INTO `oncebox_history` VALUES (17,'2027-01-02 12:26:42.304712','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','unmarkable/1',0x756E6D61726B61626C65,NULL,'failure 1 of the DLT handler: the record is locked');
INSERT INTO `oncebox_history` VALUES (18,'2027-01-02 12:26:42.320877','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','retrying/1',0x7265747279696E67,NULL,'failure 2: retrying/1 is broken; sent to released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-1');
INSERT INTO `oncebox_history` VALUES (19,'2027-01-02 12:26:42.339017','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','taken/1',0x74616B656E,NULL,'failure 2: taken/1 is broken; sent to released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-1');
INSERT INTO `oncebox_history` VALUES (22,'2027-01-02 12:26:42.370246','failed','released_0_2_0_mysql','released_0_2_0_mysql-steps','unmarkable/1',0x756E6D61726B61626C65,NULL,'failure 2 of the DLT handler: the record is locked');
INSERT INTO `oncebox_history` VALUES (23,'2027-01-02 12:26:43.093932','discarded','released_0_2_0_mysql','released_0_2_0_mysql-steps','discarded/1',0x646973636172646564,'ada','dead letter 1 is deleted, and the message never takes effect');
INSERT INTO `oncebox_history` VALUES (24,'2027-01-02 12:26:43.360810','replayed',NULL,'released_0_2_0_mysql-steps','done/1',0x646F6E65,'ada','outbox row 1 is copied from the archive, to be published again');
/*!40000 ALTER TABLE `oncebox_history` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_horizon`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_horizon` (
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `epoch_ms` bigint NOT NULL,
  PRIMARY KEY (`consumer`,`topic`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_horizon` WRITE;
/*!40000 ALTER TABLE `oncebox_horizon` DISABLE KEYS */;
INSERT INTO `oncebox_horizon` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps',1600000000000);
/*!40000 ALTER TABLE `oncebox_horizon` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_inbox`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_inbox` (
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `message_id` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `state` varchar(16) COLLATE utf8mb4_0900_bin NOT NULL,
  `updated_at` datetime(6) DEFAULT (utc_timestamp(6)),
  PRIMARY KEY (`consumer`,`topic`,`message_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_inbox` WRITE;
/*!40000 ALTER TABLE `oncebox_inbox` DISABLE KEYS */;
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','discarded/1','DISCARDED','2027-01-02 12:26:43.092345');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','done/1','DONE','2027-01-02 12:26:42.150488');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','erased/1','DEAD','2027-01-02 12:26:42.198761');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/1','DEAD','2027-01-02 12:26:42.229676');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/2','QUEUED','2027-01-02 12:26:42.253321');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','retrying/1','QUEUED','2027-01-02 12:26:42.256002');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','retrying/2','QUEUED','2027-01-02 12:26:42.278536');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','taken/1','QUEUED','2027-01-02 12:26:42.263090');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','unmarkable/1','QUEUED','2027-01-02 12:26:42.266255');
INSERT INTO `oncebox_inbox` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','unreadable/1','DEAD','2027-01-02 12:26:42.300645');
/*!40000 ALTER TABLE `oncebox_inbox` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_instance`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_instance` (
  `id` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `has_id_function` tinyint(1) NOT NULL,
  `ready_for` text COLLATE utf8mb4_0900_bin,
  `started_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `expires_at` datetime(6) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_instance` WRITE;
/*!40000 ALTER TABLE `oncebox_instance` DISABLE KEYS */;
INSERT INTO `oncebox_instance` VALUES ('01a2d65d-cc3e-748e-8045-7d25d158d5e3','released_0_2_0_mysql',0,'','2027-01-02 12:26:41.099088','2027-01-02 12:26:53.590905');
/*!40000 ALTER TABLE `oncebox_instance` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_lane`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_lane` (
  `lane` smallint NOT NULL,
  `relay_id` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `expires_at` datetime(6) NOT NULL DEFAULT '2000-01-01 00:00:00.000000',
  PRIMARY KEY (`lane`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_lane` WRITE;
/*!40000 ALTER TABLE `oncebox_lane` DISABLE KEYS */;
INSERT INTO `oncebox_lane` VALUES (0,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (1,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (2,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (3,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (4,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (5,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (6,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (7,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (8,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (9,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (10,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (11,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (12,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (13,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (14,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (15,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (16,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (17,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (18,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (19,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (20,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (21,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (22,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (23,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (24,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (25,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (26,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (27,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (28,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (29,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (30,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (31,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (32,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (33,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (34,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (35,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (36,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (37,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (38,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (39,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (40,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (41,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (42,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (43,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (44,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (45,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (46,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (47,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (48,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (49,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (50,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (51,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (52,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (53,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (54,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (55,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (56,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (57,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (58,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (59,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (60,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (61,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (62,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
INSERT INTO `oncebox_lane` VALUES (63,'01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.244955');
/*!40000 ALTER TABLE `oncebox_lane` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_loss`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_loss` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `kind` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `kafka_partition` int NOT NULL,
  `detail` text COLLATE utf8mb4_0900_bin NOT NULL,
  `created_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `acknowledged_at` datetime(6) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_loss` WRITE;
/*!40000 ALTER TABLE `oncebox_loss` DISABLE KEYS */;
INSERT INTO `oncebox_loss` VALUES (1,'gap','released_0_2_0_mysql','released_0_2_0_mysql-steps',0,'offsets 0 to 1 are gone','2027-01-02 12:26:44.301847',NULL);
/*!40000 ALTER TABLE `oncebox_loss` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_migration`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_migration` (
  `version` int NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_migration` WRITE;
/*!40000 ALTER TABLE `oncebox_migration` DISABLE KEYS */;
INSERT INTO `oncebox_migration` VALUES (1);
INSERT INTO `oncebox_migration` VALUES (2);
/*!40000 ALTER TABLE `oncebox_migration` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_outbox`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_outbox` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `message_key` longblob,
  `payload` longblob,
  `message_id` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL DEFAULT (uuid()),
  `event_type` text COLLATE utf8mb4_0900_bin,
  `headers` json DEFAULT NULL,
  `enqueued_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `lane` tinyint GENERATED ALWAYS AS ((coalesce(crc32(`message_key`),crc32(`message_id`)) % 64)) STORED NOT NULL,
  `size` bigint GENERATED ALWAYS AS (((coalesce(length(`message_key`),0) + coalesce(length(`payload`),0)) + coalesce(length(`headers`),0))) STORED NOT NULL,
  `state` varchar(16) COLLATE utf8mb4_0900_bin NOT NULL DEFAULT 'PENDING',
  `attempts` int NOT NULL DEFAULT '0',
  `retry_at` datetime(6) DEFAULT NULL,
  `last_error` text COLLATE utf8mb4_0900_bin,
  `first_enqueued_at` datetime(6) DEFAULT NULL,
  `refused_key` bigint GENERATED ALWAYS AS (if((`attempts` > 0),crc32(`message_key`),NULL)) STORED,
  `set_aside` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`),
  KEY `oncebox_outbox_refused` (`refused_key`),
  KEY `oncebox_outbox_set_aside` (`set_aside`,`state`,`id`),
  CONSTRAINT `oncebox_message_id_has_1_to_255_bytes` CHECK ((length(`message_id`) between 1 and 255))
) ENGINE=InnoDB AUTO_INCREMENT=1004 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin COMMENT='MERGE_THRESHOLD=1';
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_outbox` WRITE;
/*!40000 ALTER TABLE `oncebox_outbox` DISABLE KEYS */;
INSERT INTO `oncebox_outbox` (`id`, `topic`, `message_key`, `payload`, `message_id`, `event_type`, `headers`, `enqueued_at`, `state`, `attempts`, `retry_at`, `last_error`, `first_enqueued_at`, `set_aside`) VALUES (1000,'released_0_2_0_mysql-steps',0x64656164,0x7B226E616D65223A22646561642F31222C22736372697074223A22227D,'dead/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:44.296845','DEAD',3,NULL,'too large',NULL,0);
INSERT INTO `oncebox_outbox` (`id`, `topic`, `message_key`, `payload`, `message_id`, `event_type`, `headers`, `enqueued_at`, `state`, `attempts`, `retry_at`, `last_error`, `first_enqueued_at`, `set_aside`) VALUES (1001,'released_0_2_0_mysql-steps',0x64656164,0x7B226E616D65223A22646561642F32222C22736372697074223A22227D,'dead/2',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:44.296845','PENDING',0,NULL,NULL,NULL,8544072391302974317);
INSERT INTO `oncebox_outbox` (`id`, `topic`, `message_key`, `payload`, `message_id`, `event_type`, `headers`, `enqueued_at`, `state`, `attempts`, `retry_at`, `last_error`, `first_enqueued_at`, `set_aside`) VALUES (1002,'released_0_2_0_mysql-steps',0x72656675736564,0x7B226E616D65223A22726566757365642F31222C22736372697074223A22227D,'refused/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:44.296845','PENDING',1,'2027-01-02 12:26:44.296845','too large',NULL,0);
INSERT INTO `oncebox_outbox` (`id`, `topic`, `message_key`, `payload`, `message_id`, `event_type`, `headers`, `enqueued_at`, `state`, `attempts`, `retry_at`, `last_error`, `first_enqueued_at`, `set_aside`) VALUES (1003,'released_0_2_0_mysql-steps',0x70656E64696E67,0x7B226E616D65223A2270656E64696E672F31222C22736372697074223A22227D,'pending/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:44.296845','PENDING',0,NULL,NULL,NULL,0);
/*!40000 ALTER TABLE `oncebox_outbox` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_outbox_archive`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_outbox_archive` (
  `id` bigint NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `message_key` longblob,
  `payload` longblob,
  `message_id` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `event_type` text COLLATE utf8mb4_0900_bin,
  `headers` json DEFAULT NULL,
  `enqueued_at` datetime(6) NOT NULL,
  `attempts` int NOT NULL,
  `sent_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `kafka_partition` int NOT NULL,
  `kafka_offset` bigint NOT NULL,
  `is_copy` tinyint(1) NOT NULL DEFAULT '0',
  `erased` tinyint(1) NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_outbox_archive` WRITE;
/*!40000 ALTER TABLE `oncebox_outbox_archive` DISABLE KEYS */;
INSERT INTO `oncebox_outbox_archive` VALUES (1,'released_0_2_0_mysql-steps',0x646F6E65,0x7B226E616D65223A22646F6E652F31222C22736372697074223A22227D,'done/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:41.036107',0,'2027-01-02 12:26:41.192033',0,0,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (2,'released_0_2_0_mysql-steps',0x646973636172646564,0x7B226E616D65223A226469736361726465642F31222C22736372697074223A227065726D616E656E74227D,'discarded/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:41.036107',0,'2027-01-02 12:26:41.192033',0,1,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (3,'released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt',0x646973636172646564,0x7B226E616D65223A226469736361726465642F31222C22736372697074223A227065726D616E656E74227D,'discarded/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"discarded/1\"], [\"oncebox-enqueued-at\", \"1798892801037\"], [\"retry_topic-attempts\", {\"base64\": \"AAAAAg==\"}], [\"retry_topic-backoff-timestamp\", {\"base64\": \"AaLWXdBu\"}], [\"retry_topic-original-timestamp\", {\"base64\": \"AaLWXcxU\"}], [\"kafka_dlt-original-consumer-group\", \"released_0_2_0_mysql\"], [\"kafka_original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_original-offset\", {\"base64\": \"AAAAAAAAAAE=\"}], [\"kafka_original-timestamp\", {\"base64\": \"AAABotZdzFQ=\"}], [\"kafka_exception-fqcn\", \"oncebox.permanent\"], [\"kafka_exception-message\", \"discarded/1 is invalid\"], [\"kafka_dlt-original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_dlt-original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_dlt-original-offset\", {\"base64\": \"AAAAAAAAAAE=\"}], [\"kafka_dlt-original-timestamp\", {\"base64\": \"AAABotZdzFQ=\"}], [\"kafka_dlt-exception-fqcn\", \"oncebox.permanent\"], [\"kafka_dlt-exception-message\", \"discarded/1 is invalid\"]]','2027-01-02 12:26:42.158179',0,'2027-01-02 12:26:42.268368',0,0,1,0);
INSERT INTO `oncebox_outbox_archive` VALUES (4,'released_0_2_0_mysql-steps',NULL,NULL,'erased/1',NULL,NULL,'2027-01-02 12:26:42.178770',0,'2027-01-02 12:26:42.268368',0,2,0,1);
INSERT INTO `oncebox_outbox_archive` VALUES (5,'released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt',NULL,NULL,'erased/1',NULL,NULL,'2027-01-02 12:26:42.187262',0,'2027-01-02 12:26:42.268368',0,1,1,1);
INSERT INTO `oncebox_outbox_archive` VALUES (6,'released_0_2_0_mysql-steps',0x6D61726B6564,0x7B226E616D65223A226D61726B65642F31222C22736372697074223A22686F7374696C65227D,'marked/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:42.208914',0,'2027-01-02 12:26:42.268368',0,3,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (7,'released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt',0x6D61726B6564,0x7B226E616D65223A226D61726B65642F31222C22736372697074223A22686F7374696C65227D,'marked/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"marked/1\"], [\"oncebox-enqueued-at\", \"1798892802209\"], [\"retry_topic-attempts\", {\"base64\": \"AAAAAg==\"}], [\"retry_topic-backoff-timestamp\", {\"base64\": \"AaLWXdCr\"}], [\"retry_topic-original-timestamp\", {\"base64\": \"AaLWXdCj\"}], [\"kafka_dlt-original-consumer-group\", \"released_0_2_0_mysql\"], [\"kafka_original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_original-offset\", {\"base64\": \"AAAAAAAAAAM=\"}], [\"kafka_original-timestamp\", {\"base64\": \"AAABotZd0KM=\"}], [\"kafka_exception-fqcn\", \"oncebox.permanent\"], [\"kafka_exception-message\", \"<!channel> & <@U1>\\\\r\\\\nBcc: eve@example.com\\\\r\\\\n\\\\u{1b}[2J\\\\u{9b}2J <img src=x onerror=alert(1)>\"], [\"kafka_dlt-original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_dlt-original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_dlt-original-offset\", {\"base64\": \"AAAAAAAAAAM=\"}], [\"kafka_dlt-original-timestamp\", {\"base64\": \"AAABotZd0KM=\"}], [\"kafka_dlt-exception-fqcn\", \"oncebox.permanent\"], [\"kafka_dlt-exception-message\", \"<!channel> & <@U1>\\\\r\\\\nBcc: eve@example.com\\\\r\\\\n\\\\u{1b}[2J\\\\u{9b}2J <img src=x onerror=alert(1)>\"]]','2027-01-02 12:26:42.218605',0,'2027-01-02 12:26:42.268368',0,2,1,0);
INSERT INTO `oncebox_outbox_archive` VALUES (8,'released_0_2_0_mysql-steps',0x6D61726B6564,0x7B226E616D65223A226D61726B65642F32222C22736372697074223A22227D,'marked/2',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:42.237818',0,'2027-01-02 12:26:42.268368',0,4,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (9,'released_0_2_0_mysql-steps',0x7265747279696E67,0x7B226E616D65223A227265747279696E672F31222C22736372697074223A2262726F6B656E227D,'retrying/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:42.237818',0,'2027-01-02 12:26:42.268368',0,5,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (10,'released_0_2_0_mysql-steps',0x7265747279696E67,0x7B226E616D65223A227265747279696E672F32222C22736372697074223A22227D,'retrying/2',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:42.237818',0,'2027-01-02 12:26:42.268368',0,9,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (11,'released_0_2_0_mysql-steps',0x74616B656E,0x7B226E616D65223A2274616B656E2F31222C22736372697074223A2262726F6B656E227D,'taken/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:42.237818',0,'2027-01-02 12:26:42.268368',0,6,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (12,'released_0_2_0_mysql-steps',0x756E6D61726B61626C65,0x7B226E616D65223A22756E6D61726B61626C652F31222C22736372697074223A22756E6D61726B61626C65227D,'unmarkable/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:42.237818',0,'2027-01-02 12:26:42.268368',0,7,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (13,'released_0_2_0_mysql-steps',0x756E7265616461626C65,0x6E6F204A534F4E,'unreadable/1',NULL,NULL,'2027-01-02 12:26:42.238505',0,'2027-01-02 12:26:42.268368',0,8,0,0);
INSERT INTO `oncebox_outbox_archive` VALUES (14,'released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-0',0x7265747279696E67,0x7B226E616D65223A227265747279696E672F31222C22736372697074223A2262726F6B656E227D,'retrying/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"retrying/1\"], [\"oncebox-enqueued-at\", \"1798892802238\"], [\"retry_topic-attempts\", {\"base64\": \"AAAAAg==\"}], [\"retry_topic-backoff-timestamp\", {\"base64\": \"AaLWXdEG\"}], [\"retry_topic-original-timestamp\", {\"base64\": \"AaLWXdDB\"}], [\"kafka_dlt-original-consumer-group\", \"released_0_2_0_mysql\"], [\"kafka_original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_original-offset\", {\"base64\": \"AAAAAAAAAAU=\"}], [\"kafka_original-timestamp\", {\"base64\": \"AAABotZd0ME=\"}], [\"kafka_exception-fqcn\", \"oncebox.retry\"], [\"kafka_exception-message\", \"retrying/1 is broken\"]]','2027-01-02 12:26:42.260296',0,'2027-01-02 12:26:42.268368',0,0,1,0);
INSERT INTO `oncebox_outbox_archive` VALUES (15,'released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-0',0x74616B656E,0x7B226E616D65223A2274616B656E2F31222C22736372697074223A2262726F6B656E227D,'taken/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"taken/1\"], [\"oncebox-enqueued-at\", \"1798892802238\"], [\"retry_topic-attempts\", {\"base64\": \"AAAAAg==\"}], [\"retry_topic-backoff-timestamp\", {\"base64\": \"AaLWXdES\"}], [\"retry_topic-original-timestamp\", {\"base64\": \"AaLWXdDB\"}], [\"kafka_dlt-original-consumer-group\", \"released_0_2_0_mysql\"], [\"kafka_original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_original-offset\", {\"base64\": \"AAAAAAAAAAY=\"}], [\"kafka_original-timestamp\", {\"base64\": \"AAABotZd0ME=\"}], [\"kafka_exception-fqcn\", \"oncebox.retry\"], [\"kafka_exception-message\", \"taken/1 is broken\"]]','2027-01-02 12:26:42.273557',0,'2027-01-02 12:26:42.385903',0,1,1,0);
INSERT INTO `oncebox_outbox_archive` VALUES (16,'released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt',0x756E6D61726B61626C65,0x7B226E616D65223A22756E6D61726B61626C652F31222C22736372697074223A22756E6D61726B61626C65227D,'unmarkable/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"unmarkable/1\"], [\"oncebox-enqueued-at\", \"1798892802238\"], [\"retry_topic-attempts\", {\"base64\": \"AAAAAg==\"}], [\"retry_topic-backoff-timestamp\", {\"base64\": \"AaLWXdDg\"}], [\"retry_topic-original-timestamp\", {\"base64\": \"AaLWXdDB\"}], [\"kafka_dlt-original-consumer-group\", \"released_0_2_0_mysql\"], [\"kafka_original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_original-offset\", {\"base64\": \"AAAAAAAAAAc=\"}], [\"kafka_original-timestamp\", {\"base64\": \"AAABotZd0ME=\"}], [\"kafka_exception-fqcn\", \"oncebox.permanent\"], [\"kafka_exception-message\", \"unmarkable/1 is invalid\"], [\"kafka_dlt-original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_dlt-original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_dlt-original-offset\", {\"base64\": \"AAAAAAAAAAc=\"}], [\"kafka_dlt-original-timestamp\", {\"base64\": \"AAABotZd0ME=\"}], [\"kafka_dlt-exception-fqcn\", \"oncebox.permanent\"], [\"kafka_dlt-exception-message\", \"unmarkable/1 is invalid\"]]','2027-01-02 12:26:42.273657',0,'2027-01-02 12:26:42.385903',0,3,1,0);
INSERT INTO `oncebox_outbox_archive` VALUES (17,'released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt',0x756E7265616461626C65,0x6E6F204A534F4E,'unreadable/1',NULL,'[[\"id\", \"unreadable/1\"], [\"oncebox-enqueued-at\", \"1798892802239\"], [\"retry_topic-attempts\", {\"base64\": \"AAAAAQ==\"}], [\"retry_topic-backoff-timestamp\", {\"base64\": \"AaLWXdDk\"}], [\"retry_topic-original-timestamp\", {\"base64\": \"AaLWXdDB\"}], [\"kafka_dlt-original-consumer-group\", \"released_0_2_0_mysql\"], [\"kafka_original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_original-offset\", {\"base64\": \"AAAAAAAAAAg=\"}], [\"kafka_original-timestamp\", {\"base64\": \"AAABotZd0ME=\"}], [\"kafka_exception-fqcn\", \"oncebox.undecodable\"], [\"kafka_exception-message\", \"cannot decode the record: expected ident at line 1 column 2\"], [\"kafka_dlt-original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_dlt-original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_dlt-original-offset\", {\"base64\": \"AAAAAAAAAAg=\"}], [\"kafka_dlt-original-timestamp\", {\"base64\": \"AAABotZd0ME=\"}], [\"kafka_dlt-exception-fqcn\", \"oncebox.undecodable\"], [\"kafka_dlt-exception-message\", \"cannot decode the record: expected ident at line 1 column 2\"]]','2027-01-02 12:26:42.276148',0,'2027-01-02 12:26:42.385903',0,4,1,0);
INSERT INTO `oncebox_outbox_archive` VALUES (18,'released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-1',0x7265747279696E67,0x7B226E616D65223A227265747279696E672F31222C22736372697074223A2262726F6B656E227D,'retrying/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"retrying/1\"], [\"oncebox-enqueued-at\", \"1798892802238\"], [\"retry_topic-attempts\", {\"base64\": \"AAAAAw==\"}], [\"retry_topic-backoff-timestamp\", {\"base64\": \"AaNNk2US\"}], [\"retry_topic-original-timestamp\", {\"base64\": \"AaLWXdDB\"}], [\"kafka_dlt-original-consumer-group\", \"released_0_2_0_mysql\"], [\"kafka_original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_original-offset\", {\"base64\": \"AAAAAAAAAAU=\"}], [\"kafka_original-timestamp\", {\"base64\": \"AAABotZd0ME=\"}], [\"kafka_exception-fqcn\", \"oncebox.retry\"], [\"kafka_exception-message\", \"retrying/1 is broken\"]]','2027-01-02 12:26:42.321415',0,'2027-01-02 12:26:42.385903',0,0,1,0);
INSERT INTO `oncebox_outbox_archive` VALUES (19,'released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-1',0x74616B656E,0x7B226E616D65223A2274616B656E2F31222C22736372697074223A2262726F6B656E227D,'taken/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"taken/1\"], [\"oncebox-enqueued-at\", \"1798892802238\"], [\"retry_topic-attempts\", {\"base64\": \"AAAAAw==\"}], [\"retry_topic-backoff-timestamp\", {\"base64\": \"AaNNk2Uk\"}], [\"retry_topic-original-timestamp\", {\"base64\": \"AaLWXdDB\"}], [\"kafka_dlt-original-consumer-group\", \"released_0_2_0_mysql\"], [\"kafka_original-topic\", \"released_0_2_0_mysql-steps\"], [\"kafka_original-partition\", {\"base64\": \"AAAAAA==\"}], [\"kafka_original-offset\", {\"base64\": \"AAAAAAAAAAY=\"}], [\"kafka_original-timestamp\", {\"base64\": \"AAABotZd0ME=\"}], [\"kafka_exception-fqcn\", \"oncebox.retry\"], [\"kafka_exception-message\", \"taken/1 is broken\"]]','2027-01-02 12:26:42.339936',0,'2027-01-02 12:26:42.385903',0,1,1,0);
INSERT INTO `oncebox_outbox_archive` VALUES (20,'released_0_2_0_mysql-steps',0x646F6E65,0x7B226E616D65223A22646F6E652F31222C22736372697074223A22227D,'done/1',NULL,'[[\"tenant\", {\"base64\": \"AP8=\"}]]','2027-01-02 12:26:43.361513',0,'2027-01-02 12:26:43.442739',0,10,1,0);
/*!40000 ALTER TABLE `oncebox_outbox_archive` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_partition_owner`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_partition_owner` (
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `kafka_partition` int NOT NULL,
  `instance` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `assignment` bigint NOT NULL,
  PRIMARY KEY (`consumer`,`topic`,`kafka_partition`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_partition_owner` WRITE;
/*!40000 ALTER TABLE `oncebox_partition_owner` DISABLE KEYS */;
INSERT INTO `oncebox_partition_owner` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps',0,'01a2d65d-cc3e-748e-8045-7d25d158d5e3',1);
/*!40000 ALTER TABLE `oncebox_partition_owner` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_pause`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_pause` (
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `cause` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `token` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `actor` text COLLATE utf8mb4_0900_bin NOT NULL,
  `paused_at` datetime(6) DEFAULT (utc_timestamp(6)),
  PRIMARY KEY (`consumer`,`topic`,`cause`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_pause` WRITE;
/*!40000 ALTER TABLE `oncebox_pause` DISABLE KEYS */;
INSERT INTO `oncebox_pause` VALUES ('released_0_2_0_mysql','','pause',NULL,'ada','2027-01-02 12:26:43.993022');
/*!40000 ALTER TABLE `oncebox_pause` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_position`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_position` (
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `kafka_partition` int NOT NULL,
  `next_offset` bigint NOT NULL,
  `version` bigint NOT NULL,
  `topic_id` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `id_scope` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `instance` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `crashes` int NOT NULL,
  `start_offset` bigint NOT NULL DEFAULT '0',
  `end_offset` bigint DEFAULT NULL,
  `progressed_at` datetime(6) DEFAULT (utc_timestamp(6)),
  PRIMARY KEY (`consumer`,`topic`,`kafka_partition`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_position` WRITE;
/*!40000 ALTER TABLE `oncebox_position` DISABLE KEYS */;
INSERT INTO `oncebox_position` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps',0,11,3,'RWTyBUQRT6OWSzzAR3G2gw','','01a2d65d-cc3e-748e-8045-7d25d158d5e3',0,0,NULL,'2027-01-02 12:26:43.592697');
INSERT INTO `oncebox_position` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt',0,5,2,'4j5niro9QGWIjAFWo7ucQA','','01a2d65d-cc3e-748e-8045-7d25d158d5e3',0,0,NULL,'2027-01-02 12:26:42.315866');
INSERT INTO `oncebox_position` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-0',0,2,2,'c0MXYIFiS4a//noEVznnyA','','01a2d65d-cc3e-748e-8045-7d25d158d5e3',0,0,NULL,'2027-01-02 12:26:42.591010');
INSERT INTO `oncebox_position` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-1',0,0,1,'VpExFjSRS7CX2O/gbbN4qg','','01a2d65d-cc3e-748e-8045-7d25d158d5e3',0,0,NULL,'2027-01-02 12:26:41.157568');
/*!40000 ALTER TABLE `oncebox_position` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_publisher`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_publisher` (
  `id` int NOT NULL,
  `name` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  PRIMARY KEY (`id`),
  CONSTRAINT `oncebox_publisher_chk_1` CHECK ((`id` = 1))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_publisher` WRITE;
/*!40000 ALTER TABLE `oncebox_publisher` DISABLE KEYS */;
INSERT INTO `oncebox_publisher` VALUES (1,'murmur2');
/*!40000 ALTER TABLE `oncebox_publisher` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_queue`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_queue` (
  `seq` bigint NOT NULL AUTO_INCREMENT,
  `key_id` binary(32) NOT NULL,
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `message_id` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `kafka_partition` int NOT NULL,
  `kafka_offset` bigint NOT NULL,
  `kafka_timestamp` bigint DEFAULT NULL,
  `message_key` longblob,
  `payload` longblob,
  `headers` json NOT NULL,
  `queued_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `redrive` tinyint(1) NOT NULL DEFAULT '0',
  `phase` varchar(16) COLLATE utf8mb4_0900_bin NOT NULL,
  `attempts` int NOT NULL DEFAULT '0',
  `mark_attempts` int NOT NULL DEFAULT '0',
  `crashes` int NOT NULL DEFAULT '0',
  `token` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `due_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `cause` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `last_error` text COLLATE utf8mb4_0900_bin,
  PRIMARY KEY (`seq`),
  KEY `oncebox_queue_heads` (`key_id`,`seq`)
) ENGINE=InnoDB AUTO_INCREMENT=10 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin COMMENT='MERGE_THRESHOLD=1';
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_queue` WRITE;
/*!40000 ALTER TABLE `oncebox_queue` DISABLE KEYS */;
INSERT INTO `oncebox_queue` VALUES (3,0xD56BCA34F229779C53487491FACC88FC80BA8C9362916624D42E468DD94D35B6,'released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/1',0,3,1798892802211,0x6D61726B6564,0x7B226E616D65223A226D61726B65642F31222C22736372697074223A22686F7374696C65227D,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"marked/1\"], [\"oncebox-enqueued-at\", \"1798892802209\"]]','2027-01-02 12:26:42.217302',0,'DEAD',1,0,0,NULL,'2027-01-02 12:26:57.227489','permanent','<!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>');
INSERT INTO `oncebox_queue` VALUES (4,0xD56BCA34F229779C53487491FACC88FC80BA8C9362916624D42E468DD94D35B6,'released_0_2_0_mysql','released_0_2_0_mysql-steps','marked/2',0,4,1798892802241,0x6D61726B6564,0x7B226E616D65223A226D61726B65642F32222C22736372697074223A22227D,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"marked/2\"], [\"oncebox-enqueued-at\", \"1798892802238\"]]','2027-01-02 12:26:42.254510',0,'RUN',0,0,0,NULL,'2027-01-02 12:26:42.254510',NULL,NULL);
INSERT INTO `oncebox_queue` VALUES (5,0x73CDCD3ACA26D169638383D51A057F036FCD08739BEF1C389DC65EEF578D59E2,'released_0_2_0_mysql','released_0_2_0_mysql-steps','retrying/1',0,5,1798892802241,0x7265747279696E67,0x7B226E616D65223A227265747279696E672F31222C22736372697074223A2262726F6B656E227D,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"retrying/1\"], [\"oncebox-enqueued-at\", \"1798892802238\"]]','2027-01-02 12:26:42.257355',0,'RUN',2,0,0,NULL,'2027-01-25 16:00:02.320606',NULL,'retrying/1 is broken');
INSERT INTO `oncebox_queue` VALUES (6,0x37EBA18F39339B4DF996CA8E8710ECF49AD9D1140DE7B64A6D1D93055B626699,'released_0_2_0_mysql','released_0_2_0_mysql-steps','taken/1',0,6,1798892802241,0x74616B656E,0x7B226E616D65223A2274616B656E2F31222C22736372697074223A2262726F6B656E227D,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"taken/1\"], [\"oncebox-enqueued-at\", \"1798892802238\"]]','2027-01-02 12:26:42.267726',0,'RUN',2,0,0,'of a process that died','2027-01-02 12:26:42.267726',NULL,'taken/1 is broken');
INSERT INTO `oncebox_queue` VALUES (7,0x14CE405F8826F44125A4D42BF584CC5B553CF9ACD3D02A28353643C76AD36506,'released_0_2_0_mysql','released_0_2_0_mysql-steps','unmarkable/1',0,7,1798892802241,0x756E6D61726B61626C65,0x7B226E616D65223A22756E6D61726B61626C652F31222C22736372697074223A22756E6D61726B61626C65227D,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"unmarkable/1\"], [\"oncebox-enqueued-at\", \"1798892802238\"]]','2027-01-02 12:26:42.267906',0,'FAIL',1,2,0,NULL,'2027-01-25 16:00:02.369755','permanent','unmarkable/1 is invalid');
INSERT INTO `oncebox_queue` VALUES (8,0x73013086801022BC4D0F2108E24FD27F7C13D87D59F75340BA2E74A0634C9F66,'released_0_2_0_mysql','released_0_2_0_mysql-steps','unreadable/1',0,8,1798892802241,0x756E7265616461626C65,0x6E6F204A534F4E,'[[\"id\", \"unreadable/1\"], [\"oncebox-enqueued-at\", \"1798892802239\"]]','2027-01-02 12:26:42.271324',0,'DEAD',0,0,0,NULL,'2027-01-02 12:26:57.296153','undecodable','cannot decode the record: expected ident at line 1 column 2');
INSERT INTO `oncebox_queue` VALUES (9,0x73CDCD3ACA26D169638383D51A057F036FCD08739BEF1C389DC65EEF578D59E2,'released_0_2_0_mysql','released_0_2_0_mysql-steps','retrying/2',0,9,1798892802242,0x7265747279696E67,0x7B226E616D65223A227265747279696E672F32222C22736372697074223A22227D,'[[\"tenant\", {\"base64\": \"AP8=\"}], [\"id\", \"retrying/2\"], [\"oncebox-enqueued-at\", \"1798892802238\"]]','2027-01-02 12:26:42.280797',0,'RUN',0,0,0,NULL,'2027-01-02 12:26:42.280797',NULL,NULL);
/*!40000 ALTER TABLE `oncebox_queue` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_relay`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_relay` (
  `id` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `expires_at` datetime(6) NOT NULL,
  `in_flight` int NOT NULL,
  `published` bigint NOT NULL,
  `stalled` tinyint(1) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_relay` WRITE;
/*!40000 ALTER TABLE `oncebox_relay` DISABLE KEYS */;
INSERT INTO `oncebox_relay` VALUES ('01a2d65d-d8d8-7657-82e5-7a5e0194f3e2','2027-01-02 12:27:03.241126',0,0,0);
/*!40000 ALTER TABLE `oncebox_relay` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_reminder`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_reminder` (
  `subject` varchar(300) COLLATE utf8mb4_0900_bin NOT NULL,
  `due_at` datetime(6) NOT NULL,
  `streak` int NOT NULL,
  PRIMARY KEY (`subject`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_reminder` WRITE;
/*!40000 ALTER TABLE `oncebox_reminder` DISABLE KEYS */;
INSERT INTO `oncebox_reminder` VALUES ('alerts released_0_2_0_mysql','2027-01-02 12:26:43.055105',1);
INSERT INTO `oncebox_reminder` VALUES ('sinks of the relays','2027-01-02 12:36:44.319757',0);
INSERT INTO `oncebox_reminder` VALUES ('sinks released_0_2_0_mysql','2027-01-02 12:36:41.039984',0);
INSERT INTO `oncebox_reminder` VALUES ('subscription released_0_2_0_mysql','2027-01-02 12:26:41.040056',0);
/*!40000 ALTER TABLE `oncebox_reminder` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_scheduled`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_scheduled` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `message_key` longblob,
  `payload` longblob,
  `message_id` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL DEFAULT (uuid()),
  `event_type` text COLLATE utf8mb4_0900_bin,
  `headers` json DEFAULT NULL,
  `due_at` datetime(6) NOT NULL,
  `scheduled_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `size` bigint GENERATED ALWAYS AS (coalesce(length(`payload`),0)) STORED NOT NULL,
  `retry_at` datetime(6) DEFAULT NULL,
  `last_error` text COLLATE utf8mb4_0900_bin,
  PRIMARY KEY (`id`),
  UNIQUE KEY `oncebox_scheduled_message` (`topic`,`message_id`),
  KEY `oncebox_scheduled_due` (`due_at`,`id`),
  CONSTRAINT `oncebox_due_at_is_in_the_years_1000_to_9999` CHECK (((`due_at` >= _utf8mb4'1000-01-01') and (month(`due_at`) > 0) and (dayofmonth(`due_at`) > 0))),
  CONSTRAINT `oncebox_scheduled_id_has_1_to_255_bytes` CHECK ((length(`message_id`) between 1 and 255))
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin COMMENT='MERGE_THRESHOLD=1';
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_scheduled` WRITE;
/*!40000 ALTER TABLE `oncebox_scheduled` DISABLE KEYS */;
INSERT INTO `oncebox_scheduled` (`id`, `topic`, `message_key`, `payload`, `message_id`, `event_type`, `headers`, `due_at`, `scheduled_at`, `retry_at`, `last_error`) VALUES (1,'released_0_2_0_mysql-steps',0x6C61746572,0x7B7D,'later/1',NULL,NULL,'2999-01-01 00:00:00.000000','2027-01-02 12:26:44.301291',NULL,NULL);
/*!40000 ALTER TABLE `oncebox_scheduled` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_schema`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_schema` (
  `subject` varchar(700) COLLATE utf8mb4_0900_bin NOT NULL,
  `fingerprint` binary(32) NOT NULL,
  `schema_id` bigint NOT NULL,
  PRIMARY KEY (`subject`,`fingerprint`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_schema` WRITE;
/*!40000 ALTER TABLE `oncebox_schema` DISABLE KEYS */;
INSERT INTO `oncebox_schema` VALUES ('released_0_2_0_mysql-steps-value',0x7F2B300F817654E8DF7D26C31C2C3C04297055DBF8B8040915DA17A8F6CA20CB,3);
/*!40000 ALTER TABLE `oncebox_schema` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_skip`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_skip` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `kafka_partition` int NOT NULL,
  `first_offset` bigint NOT NULL,
  `end_offset` bigint NOT NULL,
  `cause` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_skip` WRITE;
/*!40000 ALTER TABLE `oncebox_skip` DISABLE KEYS */;
INSERT INTO `oncebox_skip` VALUES (1,'released_0_2_0_mysql','released_0_2_0_mysql-steps',0,0,1,'seek');
/*!40000 ALTER TABLE `oncebox_skip` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_stall`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_stall` (
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `kind` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `cause` text COLLATE utf8mb4_0900_bin NOT NULL,
  `began_at` datetime(6) NOT NULL,
  `alerted_at` datetime(6) NOT NULL,
  `expires_at` datetime(6) NOT NULL,
  PRIMARY KEY (`consumer`,`topic`,`kind`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_stall` WRITE;
/*!40000 ALTER TABLE `oncebox_stall` DISABLE KEYS */;
/*!40000 ALTER TABLE `oncebox_stall` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_subscription`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_subscription` (
  `consumer` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `source` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `retention_days` int NOT NULL,
  `longest_wait_ms` bigint NOT NULL,
  `overrides_ids` tinyint(1) NOT NULL DEFAULT '0',
  `reads_cloud_events` tinyint(1) NOT NULL DEFAULT '0',
  `max_attempts` int DEFAULT NULL,
  PRIMARY KEY (`consumer`,`topic`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_subscription` WRITE;
/*!40000 ALTER TABLE `oncebox_subscription` DISABLE KEYS */;
INSERT INTO `oncebox_subscription` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps','released_0_2_0_mysql-steps',36500,2000000050,0,0,3);
INSERT INTO `oncebox_subscription` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps-released_0_2_0_mysql-dlt','released_0_2_0_mysql-steps',36500,2000000050,0,0,3);
INSERT INTO `oncebox_subscription` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-0','released_0_2_0_mysql-steps',36500,2000000050,0,0,3);
INSERT INTO `oncebox_subscription` VALUES ('released_0_2_0_mysql','released_0_2_0_mysql-steps-released_0_2_0_mysql-retry-1','released_0_2_0_mysql-steps',36500,2000000050,0,0,3);
/*!40000 ALTER TABLE `oncebox_subscription` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `oncebox_topic`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `oncebox_topic` (
  `topic` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `partitions` int NOT NULL,
  PRIMARY KEY (`topic`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `oncebox_topic` WRITE;
/*!40000 ALTER TABLE `oncebox_topic` DISABLE KEYS */;
/*!40000 ALTER TABLE `oncebox_topic` ENABLE KEYS */;
UNLOCK TABLES;
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;
/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;
